"""The grid and the levels: which cell a score falls in."""
