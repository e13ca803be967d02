"""Python clients of a Treadle server.

`api` has every operation once, as a plan that does no I/O. `Client` and `AsyncClient` each carry plans out.
"""

from ..core.errors import Forbidden, TooLarge, TooMany, Unauthorized, Unavailable
from ..core.messages import Thread
from ..core.results import AgentResult
from .clients import AsyncClient, Client
from .objects import AgentInfo, ApprovalRequest, ThreadEvent

__all__ = [
    "AgentInfo",
    "AgentResult",
    "ApprovalRequest",
    "AsyncClient",
    "Client",
    "Forbidden",
    "Thread",
    "ThreadEvent",
    "TooLarge",
    "TooMany",
    "Unauthorized",
    "Unavailable",
]
