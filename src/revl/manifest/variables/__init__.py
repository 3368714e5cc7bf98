"""The variables that commands get."""
