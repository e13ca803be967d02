"""`GET /search`."""

import asyncio
from typing import Annotated

from fastapi import Query
from pydantic import Field

from ...api.bodies import ObjectId
from ...api.deps import Me, guarded_router
from ...core.records import Record
from ...ranking import snippet
from . import MAX_QUERY_CHARS, Search

router = guarded_router("search")


class MessageMatch(Record):
    thread_id: str
    message_id: str
    snippet: str = Field(description="Plain text: the part of the message that matches best.")
    score: float = Field(description="Higher is better. It means nothing beside another search's.")


class MessageMatches(Record):
    data: list[MessageMatch]


@router.get("/search")
async def search_messages(
    me: Me,
    q: Annotated[str, Query(min_length=1, max_length=MAX_QUERY_CHARS, description="Words, in any form and order.")],
    limit: Annotated[int, Query(ge=1, le=100)] = 10,
    thread_id: Annotated[ObjectId | None, Query(description="Search this thread alone.")] = None,
) -> MessageMatches:
    """The caller's messages that match best."""
    found = await me.runtime.feature(Search).messages.search(me.owner, q, limit, thread_id=thread_id)
    snippets = await asyncio.to_thread(lambda: [snippet(each.text, q) for each in found])
    return MessageMatches(
        data=[
            MessageMatch(thread_id=each.thread.thread.id, message_id=each.message_id, snippet=text, score=each.score)
            for each, text in zip(found, snippets, strict=True)
        ]
    )
