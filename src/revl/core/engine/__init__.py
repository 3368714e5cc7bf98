"""Runs a plan on an event loop. Knows no process, file or terminal."""

from revl.core.engine.scheduler import GaveUp, OnFailure, Outcome, run

__all__ = ["GaveUp", "OnFailure", "Outcome", "run"]
