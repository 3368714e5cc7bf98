"""A service's standard input and pseudo-terminal."""
