"""Ready middleware. It is written with public names only, so each is also an example."""

from .cache import ToolCache
from .redact import Redact
from .skills import Skills

__all__ = ["Redact", "Skills", "ToolCache"]
