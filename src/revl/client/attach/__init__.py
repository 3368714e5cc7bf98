"""Reaches a service's input and output, for `revl attach`."""
