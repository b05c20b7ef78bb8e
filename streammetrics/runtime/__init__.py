"""Locks, threads, limits and extras: nothing of metrics."""
