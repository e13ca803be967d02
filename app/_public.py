"""The names that `treadle` exports."""

from .agent.middleware import CallModel, CallTool, Middleware
from .agent.options import RetryConfig
from .core.conversation import AgentResult, Thread
from .core.errors import (
    ConfigurationError,
    Conflict,
    Denied,
    InvalidRequest,
    ModelError,
    NotFound,
    OutcomeUnknown,
    Refuse,
    RetryAgentRun,
    StepError,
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
from .embedded.workflow import Workflow, workflow
from .features.schedules import Schedule
from .features.webhooks import Webhook
from .main import create_app
from .settings import Settings
from .tools import MCPServer, RunContext, Tool, ToolContext, ToolRunner, tool
from .tools.approval import Approval
from .workflows.context import WorkflowContext

__all__ = [
    "Agent",
    "AgentResult",
    "Approval",
    "Attachment",
    "CallModel",
    "CallTool",
    "Capabilities",
    "ClientTool",
    "ConfigurationError",
    "Conflict",
    "Decision",
    "Denied",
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
    "OutcomeUnknown",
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
    "StepError",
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
    "Workflow",
    "WorkflowContext",
    "create_app",
    "tool",
    "workflow",
]
