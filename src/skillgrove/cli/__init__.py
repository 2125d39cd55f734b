"""The `skillgrove` command. Modules import the server inside functions, so that `--help` stays quick."""
