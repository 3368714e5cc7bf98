"""One module for each command, loaded only when it runs or help is shown.

Each imports what is Unix-only or slow inside its function, so that `--help` and `plan` need none.
"""
