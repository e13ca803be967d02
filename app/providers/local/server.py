"""llama.cpp's server, on threads of this process."""

import atexit
import secrets
from pathlib import Path

import xllamacpp

from ...core.errors import ConfigurationError

_PROMPT_CACHE_MIB = 512

_running: list[xllamacpp.Server] = []
atexit.register(_running.clear)  # a server stops when it is dropped, and must do so before the interpreter does


def serve(weights: Path, context_tokens: int, chat_template: str = "") -> tuple[str, str]:
    """Serve a GGUF file on a free loopback port until the process ends. Returns the base URL and the key."""
    key = secrets.token_urlsafe(24)
    params = xllamacpp.CommonParams()
    params.model.path = str(weights)
    params.chat_template = chat_template
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [key]
    params.n_ctx, params.n_parallel = context_tokens, 1
    params.cache_ram_mib = _PROMPT_CACHE_MIB
    params.ui = params.endpoint_slots = False
    params.verbosity = 0
    try:
        server = xllamacpp.Server(params)
    except RuntimeError as error:
        raise ConfigurationError(
            f"llama.cpp could not load {weights} ({error}). Is the file whole, and is there memory for it?"
        ) from None
    _running.append(server)
    return f"{server.listening_address}/v1", key
