"""The public names of the adapter for the OpenAI Agents SDK."""

from revl.agents.adapters.openai_agents import gated

__all__ = ["gated"]
