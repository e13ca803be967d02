"""Tools: defining them, running them, and borrowing them from MCP servers."""

from .context import RunContext, ToolContext
from .definition import Risk, Tool, ToolSource, tool
from .mcp.pool import close_connections
from .mcp.server import MCPServer
from .outcome import ToolOutcome
from .runner import ToolRunner

__all__ = [
    "MCPServer",
    "Risk",
    "RunContext",
    "Tool",
    "ToolContext",
    "ToolOutcome",
    "ToolRunner",
    "ToolSource",
    "close_connections",
    "tool",
]
