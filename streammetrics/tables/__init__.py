"""From files and frames to batches."""
