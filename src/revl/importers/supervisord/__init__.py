"""Imports supervisord's INI files."""
