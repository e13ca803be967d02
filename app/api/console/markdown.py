"""The route that turns the console's Markdown into HTML."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from fastapi import Response
from pydantic import BaseModel, Field

from ...core.encoding import to_json
from ...core.errors import TooLarge
from ..deps import guarded_router

MAX_TEXTS = 100
MAX_CHARACTERS = 250_000

router = guarded_router("console")
_threads = ThreadPoolExecutor(2, "markdown")  # few, because they compete with every stream for the interpreter


class Batch(BaseModel, extra="forbid"):
    texts: list[str] = Field(max_length=MAX_TEXTS)


@router.post("/console/markdown")
async def render_markdown(batch: Batch) -> Response:
    if sum(map(len, batch.texts)) > MAX_CHARACTERS:
        raise TooLarge(f"Send at most {MAX_CHARACTERS:,} characters of Markdown at once.")
    body = await asyncio.get_running_loop().run_in_executor(_threads, _render, batch.texts)
    return Response(body, media_type="application/json")


def _render(texts: list[str]) -> bytes:
    from .rendering import render_all  # the parser is loaded only where the console is used

    return to_json({"data": render_all(texts)})
