"""The records of a stack, their SQLite file, and its migrations."""
