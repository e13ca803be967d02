"""Following a thread."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Header, Query, Response

from ...core.encoding import to_json
from ...core.messages import Message, Thread
from ...core.records import JsonObject, now
from ...durable.thread_feed import News, RunEvents, ThreadEvent
from ..deps import OPENS_BY_LINK, Me, guarded_router
from ..links import Links
from ..openapi import event_content
from ..sse import OPENING, Bulk, event_stream, frame_head, frames_of

router = guarded_router("threads")


@router.get(
    "/threads/{thread_id}/events",
    response_class=Response,
    responses={200: {"description": "Its runs' events, and its own.", "content": event_content()}},
    openapi_extra=OPENS_BY_LINK,
)
async def stream_thread_events(
    thread_id: str,
    me: Me,
    last_event_id: Annotated[str | None, Header(alias="Last-Event-ID")] = None,
    after: Annotated[str | None, Query(description="An event's id, or `now`. `Last-Event-ID` comes first.")] = None,
) -> Response:
    """All that happens on the thread, from its start or after the given event, until it is deleted."""
    news = await me.runtime.thread_feed.follow(me.owner, thread_id, last_event_id or after)
    # The stream has no end of its own, and must not outlive by much the link or the token that opened it.
    expires = me.links.grant.expires or time.time() + me.runtime.settings.link_seconds
    return event_stream(_frames(news, me.links, expires), {}, subject=f"{me.owner}/{thread_id}")


async def _frames(news: News, links: Links, expires: float) -> AsyncIterator[bytes | Bulk]:
    yield OPENING
    while (seconds := expires - time.time()) > 0:
        try:
            async with asyncio.timeout(seconds):
                each = await anext(news)
        except (TimeoutError, StopAsyncIteration):
            return
        yield _of_run(each, links) if isinstance(each, RunEvents) else _of_thread(each, links)


def _of_run(events: RunEvents, links: Links) -> bytes | Bulk:
    heads = (frame_head(str(events.cursor_at(entry.position)), entry.type) for entry in events.entries)
    return frames_of(events.entries, links, heads)


def _of_thread(event: ThreadEvent, links: Links) -> bytes:
    data: JsonObject = {}
    if isinstance(event.subject, Message):
        data["message"] = links.message(event.subject)
    elif isinstance(event.subject, Thread):
        data["thread"] = links.thread(event.subject)
    json = to_json({"type": event.type, "run_id": None, "timestamp": now(), "data": data})
    return b"%b%b\n\n" % (frame_head(event.id, event.type), json)
