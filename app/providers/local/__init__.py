"""Models that run in this process."""

from .model import LocalModel

__all__ = ["LocalModel"]
