"""Input checking and state."""
