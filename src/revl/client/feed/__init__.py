"""Follows a stack's state and logs, for `revl ui`."""
