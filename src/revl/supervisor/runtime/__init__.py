"""A live component, service, step and probe."""
