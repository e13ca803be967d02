"""An agent as a tool: what it takes, and what it gives."""

import base64
from typing import Any

import mcp_types as types
from pydantic import Field

from ....agent.runnable import Runnable
from ....core.encoding import to_json_text
from ....core.errors import InvalidRequest
from ....core.files import Attachment
from ....core.messages import Source
from ....core.records import JsonObject, new_id
from ....core.runs import Run
from ....service.admission import RunRequest
from ...bodies import Body, NewAttachment, ObjectId, ThreadId, UserMessage
from ...deps import Caller
from ..addresses import url_of
from ..calling import Outcome, description_of

INLINE_BYTES = 2**20  # of all the pictures and sounds in one result; the rest are links

_OURS = {
    "thread_id": {
        "type": "string",
        "description": "Any name for this conversation. Calls with the same one share their history.",
    },
    "run_id": {
        "type": "string",
        "description": "Only to go on with a call that said it had not ended. The other arguments are then not read.",
    },
}
_FILE = {"filename": {"type": "string"}, "data": {"type": "string", "description": "Base64."}}
_MESSAGE = {
    "type": "object",
    "properties": {
        "message": {"type": "string", "description": "What to ask or tell the agent."},
        "attachments": {"type": "array", "items": {"type": "object", "properties": _FILE, "required": list(_FILE)}},
    },
    "required": ["message"],
    "additionalProperties": False,
}


class Where(Body):
    """The arguments that every tool has."""

    thread_id: ThreadId | None = None
    run_id: ObjectId | None = None


class _Said(Body):
    message: str
    attachments: list[NewAttachment] = Field(default_factory=list)


def _parameters(agent: Runnable) -> tuple[JsonObject, bool]:
    """Its own, and whether they stand under `value`: as they must if they are no object, or use one of our names."""
    if not agent.input:
        return _MESSAGE, False
    return agent.input.as_tool_parameters(reserved=_OURS)


def tool_of(agent: Runnable) -> types.Tool:
    own, _ = _parameters(agent)
    return types.Tool(
        name=agent.name,
        description=description_of(agent),
        input_schema=own | {"properties": own.get("properties", {}) | _OURS},
        output_schema=agent.output.as_tool_parameters()[0] if agent.output else None,
    )


def where_in(arguments: JsonObject) -> Where:
    return Where(**{name: arguments[name] for name in _OURS if name in arguments})


async def request_for(me: Caller, agent: Runnable, arguments: JsonObject) -> RunRequest:
    request = RunRequest(agent, where_in(arguments).thread_id or new_id("thread"), create_thread=True)
    own = {name: value for name, value in arguments.items() if name not in _OURS}
    if not agent.input:
        said = _Said(**own)
        request.message = await UserMessage(content=said.message, attachments=said.attachments).build(me)
    elif not _parameters(agent)[1]:
        request.input = own
    elif own.keys() == {"value"}:
        request.input = own["value"]
    else:
        raise InvalidRequest("value: this tool takes its input in that one argument.")
    return request


def _meta(run: Run, **more: Any) -> JsonObject:
    ours = {"run_id": run.id, "thread_id": run.thread_id, "status": run.status, "stop_reason": run.stop_reason}
    return {"treadle": ours | {"usage": run.usage.model_dump(mode="json"), **more}}


def failure(text: str, run: Run | None = None) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True, _meta=run and _meta(run))


async def result_of(me: Caller, agent: Runnable, outcome: Outcome) -> types.CallToolResult:
    """Of a run that has completed."""
    run, data = outcome.run, outcome.data
    if run.stop_reason == "refusal" or (agent.output and data is None and agent.output.problems(None)):
        return failure(outcome.text or f"The run ended with no answer ({run.stop_reason}).", run)
    content: list[types.ContentBlock] = [types.TextContent(text=outcome.text if data is None else to_json_text(data))]
    room = INLINE_BYTES
    for file in outcome.files:
        is_inline = file.mime_type.startswith(("image/", "audio/")) and file.size <= room
        room -= file.size * is_inline
        content.append(await _inline(me, file) if is_inline else _link(me, file))
    content += map(_source, outcome.sources)
    is_wrapped = agent.output.as_tool_parameters()[1] if agent.output else not isinstance(data, dict | None)
    return types.CallToolResult(
        content=content,
        structured_content={"value": data} if is_wrapped else data,
        _meta=_meta(run, sources=[each.model_dump() for each in outcome.sources], tasks=outcome.tasks),
    )


async def _inline(me: Caller, file: Attachment) -> types.ContentBlock:
    kind = types.ImageContent if file.mime_type.startswith("image/") else types.AudioContent
    return kind(data=base64.b64encode(await me.runtime.files.read(file)).decode(), mime_type=file.mime_type)


def _link(me: Caller, file: Attachment) -> types.ContentBlock:
    return types.ResourceLink(name=file.filename, uri=url_of(me, file), mime_type=file.mime_type, size=file.size)


def _source(source: Source) -> types.ContentBlock:
    name = f"[{source.number}] " * bool(source.number) + (source.title or source.url or "Source")
    name += f", page {source.page}" * bool(source.page)
    if source.url:
        return types.ResourceLink(name=name, uri=source.url, description=source.quote)
    return types.TextContent(text=name)
