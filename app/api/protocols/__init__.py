"""The same stored runs in other frontends' protocols.

A request becomes a `turn`, `chat` finds or starts the run that answers it, and a `translator` retells its events.
"""

from .routes import router

__all__ = ["router"]
