"""The names that `treadle` exports."""

from .agent.middleware import CallModel, CallTool, Middleware
from .agent.spec import RetryConfig
from .core.errors import (
    ConfigurationError,
    Conflict,
    InvalidRequest,
    ModelError,
    NotFound,
    Refuse,
    RetryAgentRun,
    StopAgentRun,
    StructuredOutputError,
    ToolError,
    TreadleError,
)
from .core.events import ExecutionEvent
from .core.files import Attachment, File
from .core.identity import Principal
from .core.messages import Message, Source, ToolCall, Usage
from .core.models import Capabilities, ModelRequest, Reply
from .core.prices import Price
from .core.runs import ClientTool, Decision, Run
from .embedded.agent import Agent
from .embedded.knowledge import Knowledge
from .embedded.store import ThreadStore
from .embedded.thread import AgentResult, Thread
from .features.schedules import Schedule
from .features.webhooks import Webhook
from .main import create_app
from .settings import Settings
from .tools import MCPServer, RunContext, Tool, ToolContext, ToolRunner, tool

__all__ = [
    "Agent",
    "AgentResult",
    "Attachment",
    "CallModel",
    "CallTool",
    "Capabilities",
    "ClientTool",
    "ConfigurationError",
    "Conflict",
    "Decision",
    "ExecutionEvent",
    "File",
    "InvalidRequest",
    "Knowledge",
    "MCPServer",
    "Message",
    "Middleware",
    "ModelError",
    "ModelRequest",
    "NotFound",
    "Price",
    "Principal",
    "Refuse",
    "Reply",
    "RetryAgentRun",
    "RetryConfig",
    "Run",
    "RunContext",
    "Schedule",
    "Settings",
    "Source",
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
    "Webhook",
    "create_app",
    "tool",
]
