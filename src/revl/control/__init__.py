"""Finding a stack, and the messages and client for its supervisor."""
