"""The names that `treadle` exports."""

from .core.errors import (
    ConfigurationError,
    ModelError,
    RetryAgentRun,
    StopAgentRun,
    StructuredOutputError,
    ToolError,
    TreadleError,
)
from .core.events import ExecutionEvent
from .core.files import Attachment, File
from .core.messages import Message, ToolCall, Usage
from .core.models import Capabilities, ModelRequest, Reply
from .core.runs import ClientTool, Decision, Run
from .embedded.agent import Agent
from .engine.agent import RetryConfig, RunContext
from .main import create_app
from .settings import Settings
from .tools import MCPServer, Tool, ToolContext, ToolRunner, tool

__all__ = [
    "Agent",
    "Attachment",
    "Capabilities",
    "ClientTool",
    "ConfigurationError",
    "Decision",
    "ExecutionEvent",
    "File",
    "MCPServer",
    "Message",
    "ModelError",
    "ModelRequest",
    "Reply",
    "RetryAgentRun",
    "RetryConfig",
    "Run",
    "RunContext",
    "Settings",
    "StopAgentRun",
    "StructuredOutputError",
    "Tool",
    "ToolCall",
    "ToolContext",
    "ToolError",
    "ToolRunner",
    "TreadleError",
    "Usage",
    "create_app",
    "tool",
]
