"""One module for each command, loaded only when it runs or help is shown.

Each has EXAMPLES, and a function of its name that returns the exit code.
It imports what is Unix-only or slow inside its function, so that `--help` and `plan` need none.
"""
