"""Starts, finds, waits for and stops processes."""
