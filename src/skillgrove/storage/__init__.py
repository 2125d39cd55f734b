"""Tables, migrations, and file contents by hash. All SQL lives here."""
