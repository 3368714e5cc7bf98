"""TOML to a frozen, typed, checked model.

Import from the modules: the supervisor needs `model` and `scope` without the parser.
"""
