"""Runs a plan under anyio. Knows no process, file or terminal."""

from revl.core.engine.scheduler import GaveUp, OnFailure, Outcome, run

__all__ = ["GaveUp", "OnFailure", "Outcome", "run"]
