"""Trees as releases: pinned, frozen and numbered."""
