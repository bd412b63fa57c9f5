"""Each module here has a list, `ROWS`, and is found by the sweep."""
