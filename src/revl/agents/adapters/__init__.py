"""The gate, fitted to agent frameworks."""
