"""Requests to a supervisor."""
