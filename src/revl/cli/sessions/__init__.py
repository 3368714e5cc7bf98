"""Commands that stay, and deal with the terminal, signals and the supervisor meanwhile."""
