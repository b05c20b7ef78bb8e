"""From whatever users hold to checked rows."""
