"""Processes, locks and the identity of the machine."""
