"""Models that run on this machine."""

from .model import LocalModel

__all__ = ["LocalModel"]
