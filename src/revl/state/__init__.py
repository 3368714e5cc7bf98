"""The journal and its migrations, and where a stack is kept."""
