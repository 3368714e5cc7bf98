"""Imports process-compose's YAML files."""
