"""What there is to say about counts, as plain data. `report` renders it."""
