"""A log that grows, for `follow`."""
