"""Finding skills on disk and listing their files, for every command that reads folders."""
