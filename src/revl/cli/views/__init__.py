"""All rendering."""
