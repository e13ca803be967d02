"""Ollama drops what does not fit its context and answers the rest. Nothing in its answer says so."""

import asyncio
import logging
import re
from contextlib import suppress

from ..core.encoding import from_json
from ..core.errors import ModelError
from ..core.messages import Usage
from ..core.models import ModelRequest

log = logging.getLogger(__name__)

_LOOK_SECONDS = 2
_SMALLEST_CONTEXT = 2048
_AT_LEAST_A_TOKEN = re.compile(r"[^\W\d_]{1,16}|\d{1,3}")

_contexts: dict[tuple[str, str], int] = {}  # by server and model; kept, since an idle model is unloaded


async def context_of(base_url: str, model: str) -> int | None:
    """The context that the server had given this model when it was last seen loaded."""
    from aiohttp import ClientError

    from .transport import get

    server, model = base_url.partition("?")[0].rstrip("/").removesuffix("/v1"), _tagged(model)
    with suppress(ClientError, OSError, ValueError, LookupError, TypeError):  # it may be down, old or behind a proxy
        async with asyncio.timeout(_LOOK_SECONDS):
            for loaded in from_json(await get(f"{server}/api/ps"))["models"]:
                _contexts[server, _tagged(str(loaded["name"]))] = int(loaded["context_length"])
    return _contexts.get((server, model)) or None


def _tagged(model: str) -> str:
    return model.lower() if ":" in model else f"{model.lower()}:latest"


def check_that_all_was_read(model: str, request: ModelRequest, usage: Usage | None) -> None:
    """The only sign of a cut is that it counts too few tokens."""
    texts = [request.system, *(message.content for message in request.messages)]
    sent = sum(len(_AT_LEAST_A_TOKEN.findall(text)) for text in texts)
    if usage and sent > _SMALLEST_CONTEXT and 0 < usage.prompt_tokens < sent * 0.9:
        detail = (
            f"{model} read only {usage.prompt_tokens:,} tokens of about {sent:,} or more. "
            "Start Ollama with a larger context, such as OLLAMA_CONTEXT_LENGTH=32768."
        )
        log.warning(detail)
        raise ModelError(detail, "context_overflow")
