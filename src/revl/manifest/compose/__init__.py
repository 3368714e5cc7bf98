"""Reads Docker Compose files, and turns their services into components."""
