"""Getting one reply from a model, whatever goes wrong on the way."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from ..core import events
from ..core.encoding import clean_text, to_json
from ..core.errors import ModelError
from ..core.log import ChunkType
from ..core.messages import Message, Metrics, PrivateMetadata, Usage
from ..core.models import Deltas, Finish, Model, ModelRequest
from ..core.records import ms_since
from ..telemetry import operations
from .debug import debug
from .execution import Draft, Execution
from .history import leave_out_more

log = logging.getLogger("treadle.agent")

FIRST_WAIT, LONGEST_WAIT = 0.5, 60
CHARS_A_TOKEN = 4

Compose = Callable[[Model, int], Awaitable[ModelRequest]]
"""Makes the request for a model, with media only on messages from the given sequence on."""


async def call_model(
    ex: Execution, models: Sequence[Model], compose: Compose, *, shown: bool
) -> tuple[Message, Finish]:
    """The first reply that any of the models gives, as a message that is not yet added."""
    for model in models[:-1]:
        try:
            return await _insist(ex, model, compose, shown)
        except ModelError as error:
            log.warning("Model %s failed with %s, so the next one takes over.", model.name, error.code)
    return await _insist(ex, models[-1], compose, shown)


async def _insist(ex: Execution, model: Model, compose: Compose, shown: bool) -> tuple[Message, Finish]:
    # An old file that is refused must not cost the model the sight of a new one, so old media goes first.
    media_floors = [ex.progress.first_sequence, ex.progress.last_sequence + 1]
    request, media_floor, retries = await compose(model, 0), 0, 0
    while True:
        await ex.journal.check_budget()
        try:
            return await _attempt(ex, model, request, shown)
        except ModelError as error:
            _discard_draft(ex)
            if error.retryable and retries < ex.agent.model_retries and (error.wait or 0) <= LONGEST_WAIT:
                log.info("Model %s failed with %s, and is tried again.", model.name, error.code)
                await asyncio.sleep(error.wait or min(FIRST_WAIT * 2**retries, LONGEST_WAIT) * random.uniform(0.5, 1))
                retries += 1
                continue
            refused = request
            while request == refused:
                if error.code == "media_rejected" and media_floors:
                    media_floor = media_floors.pop(0)
                elif error.code != "context_overflow" or not leave_out_more(ex):
                    raise
                request = await compose(model, media_floor)


async def _attempt(ex: Execution, model: Model, request: ModelRequest, shown: bool) -> tuple[Message, Finish]:
    draft = ex.draft = Draft(model.name, request, shown)
    ex.emit(events.LLMRequest(model=model.name, message_count=len(request.messages)))
    debug(
        ex.agent, ex.run.id, "Request", {"system": request.system, "messages": request.messages, "tools": request.tools}
    )
    with operations.calling_model(ex.run, model.name) as call:
        relay = partial(_relay, ex, draft, call.heard)
        reply = await model.respond(request, Deltas(relay("llm_stream_chunk"), relay("llm_thinking_chunk")))
        usage = reply.usage or _estimate(request, reply.text + reply.reasoning + to_json(reply.tool_calls).decode())
        call.replied(usage, reply.finish)
    ex.draft = None

    message = Message(
        id=draft.message_id,
        role="assistant",
        content=reply.text,
        reasoning=reply.reasoning or None,
        tool_calls=reply.tool_calls,
        sources=reply.sources,
        metrics=(metrics := Metrics(model=model.name, latency_ms=ms_since(draft.started), usage=usage)),
        backstage=PrivateMetadata(replay=reply.replay) if reply.replay else None,
    )
    if shown and not (draft.text or draft.reasoning):
        show_whole(ex, message)
    ex.spend(model.name, usage)
    ex.emit(
        events.LLMResponse(
            message_id=message.id, usage=usage, latency_ms=metrics.latency_ms, finish_reason=reply.finish
        )
    )
    return message, reply.finish


def _relay(ex: Execution, draft: Draft, on_first: Callable[[], None], kind: ChunkType) -> Callable[[str], None]:
    kept = draft.text if kind == "llm_stream_chunk" else draft.reasoning
    show = ex.chunks(kind, draft.message_id) if draft.shown else None

    def relay(delta: str) -> None:
        if not kept:
            on_first()
        kept.append(delta)
        if show:
            show(delta)

    return relay


def show_whole(ex: Execution, message: Message) -> None:
    """Send as chunks a message that did not arrive as deltas."""
    size = ex.agent.stream_chunk_size
    parts: dict[ChunkType, str | None] = {"llm_thinking_chunk": message.reasoning, "llm_stream_chunk": message.content}
    for kind, text in parts.items():
        if text:
            show = ex.chunks(kind, message.id)
            for start in range(0, len(text), size):
                show(text[start : start + size])


def _estimate(request: ModelRequest, output: str) -> Usage:
    sent = len(request.system) + len(to_json(request.tools)) + sum(len(message.content) for message in request.messages)
    prompt, completion = -(-sent // CHARS_A_TOKEN), -(-len(output) // CHARS_A_TOKEN)
    return Usage(prompt_tokens=prompt, completion_tokens=completion, total_tokens=prompt + completion, estimated=True)


def _bill(ex: Execution, draft: Draft) -> Usage:
    """Count a call that was cut short: the provider charges for it all the same."""
    usage = _estimate(draft.request, "".join(draft.text + draft.reasoning))
    ex.spend(draft.model, usage)
    return usage


def _discard_draft(ex: Execution) -> None:
    draft, ex.draft = ex.draft, None
    if draft and (draft.text or draft.reasoning):
        _bill(ex, draft)
        ex.emit(events.MessageDiscarded(message_id=draft.message_id))


def keep_draft(ex: Execution) -> None:
    """Keep what the user saw of a reply that will not be finished."""
    draft, ex.draft = ex.draft, None
    if not draft:
        return
    metrics = Metrics(model=draft.model, latency_ms=ms_since(draft.started), usage=_bill(ex, draft))
    if draft.shown and (draft.text or draft.reasoning):
        text, reasoning = clean_text("".join(draft.text)), clean_text("".join(draft.reasoning)) or None
        ex.progress.content = text
        ex.add(
            Message(
                id=draft.message_id,
                role="assistant",
                content=text,
                reasoning=reasoning,
                status="incomplete",
                metrics=metrics,
            )
        )
