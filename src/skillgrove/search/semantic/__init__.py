"""Ranking by meaning. Only this package imports the libraries of the `semantic` extra."""
