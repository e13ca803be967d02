"""The names that `treadle` exports."""

from .agent.spec import RetryConfig, RunContext
from .core.errors import (
    ConfigurationError,
    Conflict,
    InvalidRequest,
    ModelError,
    NotFound,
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
from .embedded.store import ThreadStore
from .embedded.thread import AgentResult, Thread
from .main import create_app
from .settings import Settings
from .tools import MCPServer, Tool, ToolContext, ToolRunner, tool

__all__ = [
    "Agent",
    "AgentResult",
    "Attachment",
    "Capabilities",
    "ClientTool",
    "ConfigurationError",
    "Conflict",
    "Decision",
    "ExecutionEvent",
    "File",
    "InvalidRequest",
    "MCPServer",
    "Message",
    "ModelError",
    "ModelRequest",
    "NotFound",
    "Reply",
    "RetryAgentRun",
    "RetryConfig",
    "Run",
    "RunContext",
    "Settings",
    "StopAgentRun",
    "StructuredOutputError",
    "Thread",
    "ThreadStore",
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
