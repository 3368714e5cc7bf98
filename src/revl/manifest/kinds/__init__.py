"""The built-in servers."""
