"""One module for each part of the table. Each has `measure(bench)`, which yields rows."""
