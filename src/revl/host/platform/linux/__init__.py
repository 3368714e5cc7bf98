"""Linux, through /proc and its own system calls."""
