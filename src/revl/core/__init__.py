"""The planner, the engine that runs its plans, and the errors that all packages raise."""
