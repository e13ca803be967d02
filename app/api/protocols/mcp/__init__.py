"""The MCP server, whose tools are the agents and workflows.

`transport` hands each request to the official SDK, and keeps nothing between two. `tools` says what a tool takes and
gives, a `call` runs one, and `forms` turns its pauses into elicitations. Only `routes` is loaded before the first use.
"""

from .routes import router

__all__ = ["router"]
