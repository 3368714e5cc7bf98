"""Ports, sockets and network probes."""
