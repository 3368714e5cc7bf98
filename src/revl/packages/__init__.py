"""Packages from conda-forge: the lock that pins them, and the store that holds them."""
