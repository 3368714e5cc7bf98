"""Where the last boot's time went: its analysis, and the forms in which it is shown."""
