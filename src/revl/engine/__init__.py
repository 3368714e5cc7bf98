"""Runs a plan under anyio. Knows no process, file or terminal."""

from revl.engine.scheduler import NotStarted, OnFailure, Outcome, run

__all__ = ["NotStarted", "OnFailure", "Outcome", "run"]
