"""Threads and their messages."""

from typing import Annotated, Literal

from fastapi import Query, Response

from ...core.errors import Conflict, InvalidRequest
from ...core.messages import Branch, Message, Thread
from ...core.pages import Page
from ...core.records import new_id
from ...service.agents import only_agent
from ..bodies import Body, Fork, NewMessage, NewThread, ThreadChanges
from ..deps import Cursor, Key, Limit, Me, guarded_router, respond
from ..problems import documented

router = guarded_router("threads")

MAX_FILTERS = 10
METADATA_FILTER = {
    "name": "metadata",
    "in": "query",
    "description": "Parameters of the form `metadata.KEY=VALUE`. A thread must match them all.",
    "style": "form",
    "explode": True,
    "schema": {
        "type": "object",
        "propertyNames": {"pattern": r"^metadata\."},
        "additionalProperties": {"type": "string"},
        "maxProperties": MAX_FILTERS,
    },
    "example": {"metadata.project": "apollo"},
}


@router.post("/threads", status_code=201, responses=documented(Conflict))
async def create_thread(me: Me, body: NewThread | None = None, key: Key = None) -> Thread:
    body = body or NewThread()
    thread = Thread(id=body.id or new_id("thread"), title=body.title, metadata=body.metadata)
    first = [await message.build(me, message.role) for message in body.messages]
    created = await me.runtime.threads.create(
        me.principal, thread, first, me.key(key, body), await only_agent(me.runtime, me.principal)
    )
    return me.links.thread(created)


@router.get("/threads", openapi_extra={"parameters": [METADATA_FILTER]})
async def list_threads(
    me: Me,
    limit: Limit = 50,
    cursor: Cursor = None,
    q: Annotated[str, Query(max_length=1000, description="Text in the title, whatever its case and accents.")] = "",
) -> Page[Thread]:
    """Most recently active first."""
    asked = [(name, value) for name, value in me.request.query_params.multi_items() if name.startswith("metadata.")]
    metadata = {name.removeprefix("metadata."): value for name, value in asked}
    if len(asked) > min(len(metadata), MAX_FILTERS):
        raise InvalidRequest(f"Filter by at most {MAX_FILTERS} metadata keys, with one value for each.")
    page = await me.runtime.threads.recent(me.owner, limit, cursor, q, metadata)
    page.data = list(map(me.links.thread, page.data))
    return page


@router.get("/threads/{thread_id}")
async def get_thread(thread_id: str, me: Me) -> Thread:
    return me.links.thread(await me.runtime.threads.get(me.owner, thread_id))


@router.patch("/threads/{thread_id}")
async def update_thread(thread_id: str, body: ThreadChanges, me: Me) -> Thread:
    """Sets the title, and merges metadata."""
    return me.links.thread(await me.runtime.threads.update(me.owner, thread_id, body.model_dump(exclude_unset=True)))


@router.delete("/threads/{thread_id}", status_code=204)
async def delete_thread(thread_id: str, me: Me) -> None:
    """Cancels its runs, and removes everything that only it holds, files included."""
    await me.runtime.runs.delete_thread(me.owner, thread_id)


@router.post("/threads/{thread_id}/fork", status_code=201, responses=documented(Conflict))
async def fork_thread(thread_id: str, me: Me, body: Fork | None = None, key: Key = None) -> Thread:
    """A new thread that begins with this one's messages."""
    body = body or Fork()
    return me.links.thread(
        await me.runtime.threads.fork(me.owner, thread_id, body.before_message_id, me.key(key, body))
    )


@router.get("/threads/{thread_id}/versions")
async def list_versions(thread_id: str, me: Me, limit: Limit = 50, cursor: Cursor = None) -> Page[Branch]:
    """Each place where a message was edited or an answer regenerated, with its versions."""
    return await me.runtime.threads.branches(me.owner, thread_id, limit, cursor)


@router.post("/threads/{thread_id}/versions/{version_id}/switch", responses=documented(Conflict))
async def switch_version(thread_id: str, version_id: str, me: Me, key: Key = None) -> Thread:
    """Makes a version the thread's messages. Those that it replaces stay as a version."""
    return me.links.thread(await me.runtime.threads.switch(me.owner, thread_id, version_id, me.key(key, Body())))


@router.post("/threads/{thread_id}/messages", status_code=201, responses=documented(Conflict))
async def create_message(thread_id: str, body: NewMessage, me: Me, key: Key = None) -> Message:
    """Adds a message without running an agent."""
    stored = await me.runtime.threads.append(
        me.principal,
        thread_id,
        [await body.build(me, body.role)],
        me.key(key, body),
        await only_agent(me.runtime, me.principal),
    )
    return me.links.message(stored[0])


@router.get("/threads/{thread_id}/messages", response_model=Page[Message])
async def list_messages(
    thread_id: str, me: Me, limit: Limit = 50, cursor: Cursor = None, order: Literal["asc", "desc"] = "asc"
) -> Response:
    page = await me.runtime.threads.messages(me.owner, thread_id, limit, cursor, backward=order == "desc")
    page.data = me.links.messages(page.data)
    return respond(page)
