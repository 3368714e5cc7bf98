"""Records what commands do to files and sockets."""
