"""Where a stack's state is kept, and which stack a command means."""
