"""A stack seen from outside. Nothing here prints or exits."""
