"""The public names of the adapter for LangGraph and LangChain."""

from revl.agents.adapters.langgraph import GatedToolNode, middleware

__all__ = ["GatedToolNode", "middleware"]
