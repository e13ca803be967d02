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
from ..core.records import ms_since
from ..providers import resolve_model
from ..telemetry import operations
from .execution import AgentExecution
from .guarded_stream import guarded_stream

CHARS_A_TOKEN = 4


async def call_model(execution: AgentExecution, request: ModelRequest) -> Reply:
    draft, services = execution.draft, execution.services
    model = await services.prepare(resolve_model(request.model or execution.model))
    await services.check_budget(execution.journal.claim.owner)
    is_shown = request.stream and not draft.is_streaming
    is_guarded = is_shown and bool(execution.pipeline.having("on_output"))
    if is_shown:
        draft.discard()
        draft.is_streaming = True
    execution.offered = [spec.name for spec in request.tools] or execution.offered
    execution.emit(events.LLMRequest(model=model.name, message_count=len(request.messages)))

    started, received = time.monotonic(), list[str]()
    try:
        with operations.calling_model(execution.run, model.name) as operation:
            if is_guarded:
                async with guarded_stream(execution) as sinks:
                    reply = await model.respond(request, _relay(sinks, received, operation.heard))
            else:
                sinks = (
                    Deltas(draft.sink("llm_stream_chunk"), draft.sink("llm_thinking_chunk")) if is_shown else _UNSHOWN
                )
                reply = await model.respond(request, _relay(sinks, received, operation.heard))
            usage = reply.usage or estimate(request, reply.text + reply.reasoning + to_json(reply.tool_calls).decode())
            operation.replied(usage, reply.finish)
    except BaseException as error:
        if received or not isinstance(error, Exception):  # the provider charges for a call that was cut short
            execution.spend(model.name, usage := estimate(request, "".join(received)))
            if isinstance(error, asyncio.CancelledError):
                draft.count(model.name, ms_since(started), usage)
        if is_shown and isinstance(error, Exception):
            draft.discard()
        raise
    finally:
        draft.is_streaming &= not is_shown

    if is_shown and not (received or is_guarded):
        draft.show(reply.reasoning, reply.text)
    execution.spend(model.name, usage)
    draft.count(model.name, latency_ms := ms_since(started), usage)
    execution.emit(
        events.LLMResponse(message_id=draft.message_id, usage=usage, latency_ms=latency_ms, finish_reason=reply.finish)
    )
    if not (reply.tool_calls or reply.text.strip() or reply.finish == "refusal"):
        draft.discard()
        cause = "used up its output limit before it answered" if reply.finish == "length" else "gave an empty reply"
        raise ModelError(f"The model {model.name} {cause}.", "empty_reply")
    return _with_our_names(execution, replace(reply, usage=usage))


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
