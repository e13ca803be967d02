"""Treadle: a self-hosted agent service."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._public import *  # noqa: F403
    from .client import AsyncClient as AsyncClient
    from .client import Client as Client

_CLIENTS = ("AsyncClient", "Client")
# What a program that only calls a server needs, and can have without loading one.
_LIGHT = {
    **dict.fromkeys(_CLIENTS, ".client"),
    **dict.fromkeys(["Conflict", "InvalidRequest", "NotFound", "TreadleError"], ".core.errors"),
    **dict.fromkeys(["Attachment", "File"], ".core.files"),
    **dict.fromkeys(["Message", "Source", "ToolCall", "Usage"], ".core.messages"),
    **dict.fromkeys(["ClientTool", "Decision", "Run"], ".core.runs"),
    "ExecutionEvent": ".core.events",
}


def __getattr__(name: str) -> Any:
    """Names load on first use, so that clients and extraction workers, which import this package, stay small."""
    if name == "__all__":
        return sorted([*import_module("._public", __name__).__all__, *_CLIENTS])
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(import_module(_LIGHT.get(name, "._public"), __name__), name)
