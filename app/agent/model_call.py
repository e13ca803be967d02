"""One attempt at a model call, at the centre of the middleware."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace

from ..core import events
from ..core.encoding import to_json
from ..core.errors import ModelError
from ..core.messages import Usage
from ..core.models import Deltas, ModelRequest, Reply, wire_name
from ..core.records import ms_since, now
from ..providers import resolve_model
from ..providers.pricing import LOOK_UP_SECONDS
from ..telemetry import operations
from .execution import AgentExecution
from .guarded_stream import guarded_stream

CHARS_A_TOKEN = 4
CANCELLED_LOOK_UP_SECONDS = 0.8  # within the time that a cancelled run has to unwind


async def call_model(execution: AgentExecution, request: ModelRequest) -> Reply:
    draft, services = execution.draft, execution.services
    model = resolve_model(request.model or execution.model)
    if model.has_blank_key and model not in (execution.model, *execution.agent.named_models()):  # middleware chose it
        model.refuse_blank_key()
    model = await services.prepare(model)
    await services.check_budget(execution.journal.claim.owner)
    is_shown = request.stream and not draft.is_streaming
    is_guarded = is_shown and bool(execution.pipeline.having("on_output"))
    if is_shown:
        draft.discard()
        draft.is_streaming = True
    execution.offered = [spec.name for spec in request.tools] or execution.offered
    execution.emit(events.LLMRequest(model=model.name, message_count=len(request.messages)))

    pricing, started, received = execution.pricing(model), time.monotonic(), list[str]()
    usage: Usage | None = None

    def heard() -> None:
        operation.heard()
        if is_shown:
            _note_first_token(execution)

    try:
        with operations.calling_model(execution.run, model.name) as operation:
            if is_guarded:
                async with guarded_stream(execution) as sinks:
                    reply = await model.respond(request, _relay(sinks, received, heard))
            else:
                sinks = (
                    Deltas(draft.sink("llm_stream_chunk"), draft.sink("llm_thinking_chunk")) if is_shown else _UNSHOWN
                )
                reply = await model.respond(request, _relay(sinks, received, heard))
            usage = reply.usage or estimate(request, reply.text + reply.reasoning + to_json(reply.tool_calls).decode())
            latency_ms = ms_since(started)
            await pricing.ready()
            operation.replied(usage := pricing.priced(usage), reply.finish)
    except BaseException as error:
        if received or not isinstance(error, Exception):  # the provider charges for a call that was cut short
            latency_ms = ms_since(started)
            try:
                await pricing.ready(LOOK_UP_SECONDS if isinstance(error, Exception) else CANCELLED_LOOK_UP_SECONDS)
            finally:
                usage = pricing.priced(usage or estimate(request, "".join(received)))
                _spend(execution, model.name, request, usage)
            if isinstance(error, asyncio.CancelledError):
                draft.count(model.name, latency_ms, usage)
        if is_shown and isinstance(error, Exception):
            draft.discard()
        raise
    finally:
        draft.is_streaming &= not is_shown

    if is_shown and not (received or is_guarded):
        draft.show(reply.reasoning, reply.text)
    if is_shown and not received:
        _note_first_token(execution)
    _spend(execution, model.name, request, usage)
    draft.count(model.name, latency_ms, usage)
    execution.emit(
        events.LLMResponse(message_id=draft.message_id, usage=usage, latency_ms=latency_ms, finish_reason=reply.finish)
    )
    if not (reply.tool_calls or reply.text.strip() or reply.finish == "refusal"):
        draft.discard()
        cause = "used up its output limit before it answered" if reply.finish == "length" else "gave an empty reply"
        raise ModelError(f"The model {model.name} {cause}.", "empty_reply")
    return _with_our_names(execution, replace(reply, usage=usage))


def _spend(execution: AgentExecution, model: str, request: ModelRequest, usage: Usage) -> None:
    execution.spend(model, usage)
    for each in execution.pipeline.having("count_call"):
        each.count_call(request, usage)


def _note_first_token(execution: AgentExecution) -> None:
    for each in execution.lineage():
        if each.progress.first_token_ms is None:
            each.progress.first_token_ms = max(0, round((now() - each.run.created_at).total_seconds() * 1000))


_UNSHOWN = Deltas(lambda _delta: None, lambda _delta: None)


def _relay(sinks: Deltas, received: list[str], on_first: Callable[[], None]) -> Deltas:
    def to(sink: Callable[[str], None]) -> Callable[[str], None]:
        def relay(delta: str) -> None:
            if not received:
                on_first()
            received.append(delta)
            sink(delta)

        return relay

    return Deltas(to(sinks.text), to(sinks.reasoning))


def _with_our_names(execution: AgentExecution, reply: Reply) -> Reply:
    if not (calls := reply.tool_calls):
        return reply
    names = {wire_name(name): name for name in execution.tools}  # prompts name tools that way, whatever the provider
    calls = [call.model_copy(update={"name": names.get(call.name, call.name)}) for call in calls]
    if reply.finish == "length" and not calls[-1].arguments:
        calls[-1].arguments = ""  # cut before its first argument, which is not the same as having none
    return replace(reply, tool_calls=calls)


def estimate(request: ModelRequest, output: str) -> Usage:
    sent = len(request.system) + len(to_json(request.tools)) + sum(len(message.content) for message in request.messages)
    prompt, completion = -(-sent // CHARS_A_TOKEN), -(-len(output) // CHARS_A_TOKEN)
    return Usage(prompt_tokens=prompt, completion_tokens=completion, total_tokens=prompt + completion, estimated=True)
