"""Saves what a call is about to change, and puts it back."""
