"""The process that owns a stack: its lock, its queue of changes, and its socket."""
