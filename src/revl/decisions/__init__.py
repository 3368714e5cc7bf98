"""What to change, what is owed and in which order. Pure: no I/O and no clock."""
