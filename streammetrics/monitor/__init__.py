"""Watching live traffic: windows, decay, drift and late labels."""
