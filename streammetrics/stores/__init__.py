"""Every state: counts per cell, by step, by age and by key, and the rows that wait for them."""
