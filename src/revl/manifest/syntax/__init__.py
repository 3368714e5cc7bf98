"""Reads TOML and env files, and checks their keys and values."""
