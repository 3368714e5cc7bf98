"""revl: boot a graph as fast as it allows, and leave nothing behind."""

__version__ = "0.1.0"
