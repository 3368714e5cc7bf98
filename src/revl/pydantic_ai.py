"""The public names of the adapter for pydantic-ai."""

from revl.agents.adapters.pydantic_ai import Emissions

__all__ = ["Emissions"]
