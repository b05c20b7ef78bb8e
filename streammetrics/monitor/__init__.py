"""Watching live traffic: windows, decay, late labels, drift and snapshots."""
