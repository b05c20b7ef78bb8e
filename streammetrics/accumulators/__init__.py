"""The public classes, and the one path by which rows reach their state."""
