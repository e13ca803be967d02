"""A2A 1.0 over JSON-RPC, with runs as tasks and threads as contexts.

The official SDK's dispatcher calls the `handler`. That reads a client's `messages`, shows runs as `tasks`, and streams
their `updates`. Only `routes` is loaded before the first use, since the SDK is an extra.
"""

from .routes import router

__all__ = ["router"]
