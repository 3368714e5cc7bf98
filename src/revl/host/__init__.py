"""The operating system: spawning, reaping, process identity, probes, logs and ports.

Nothing is imported here, so that a client can use the light modules without loading asyncio.
"""
