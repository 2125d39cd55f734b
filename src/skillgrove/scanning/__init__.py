"""The content scan: rules over a package that has been read."""
