"""Treadle: a self-hosted agent service."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._public import *  # noqa: F403


def __getattr__(name: str) -> Any:
    """Names load on first use, so that extraction workers, which import this package, stay small."""
    if name.startswith("_") and name != "__all__":
        raise AttributeError(name)
    return getattr(import_module("._public", __name__), name)
