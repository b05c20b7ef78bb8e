"""Counts per cell: adding, merging and coarsening them."""
