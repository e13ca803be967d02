"""`/memories`: the caller's notebook."""

from pydantic import Field

from ...api.bodies import Body
from ...api.deps import Caller, Cursor, Limit, Me, guarded_router
from ...api.problems import documented
from ...core.errors import Conflict
from ...core.pages import Page, cursor_after, read_number_cursor
from ...core.records import new_id
from ...store.sql import micros
from .notebook import MAX_CHARS, MAX_ENTRIES, Memory, Notebook

router = guarded_router("memories")


class MemoryText(Body):
    text: str = Field(min_length=1, max_length=MAX_CHARS)


def _notebook(me: Caller) -> Notebook:
    return Notebook(me.runtime.database, me.owner)


@router.get("/memories")
async def list_memories(me: Me, limit: Limit = MAX_ENTRIES, cursor: Cursor = None) -> Page[Memory]:
    """Oldest first."""
    after = read_number_cursor(cursor, digits=18)
    entries = [entry for entry in await _notebook(me).entries() if after is None or micros(entry.created_at) > after]
    next_cursor = cursor_after(entries, limit, lambda entry: micros(entry.created_at))
    return Page(data=entries[:limit], next_cursor=next_cursor)


@router.post("/memories", status_code=201, responses=documented(Conflict))
async def create_memory(body: MemoryText, me: Me) -> Memory:
    return (await _notebook(me).add(new_id("mem"), body.text))[0]


@router.get("/memories/{memory_id}")
async def get_memory(memory_id: str, me: Me) -> Memory:
    return await _notebook(me).get(memory_id)


@router.patch("/memories/{memory_id}")
async def update_memory(memory_id: str, body: MemoryText, me: Me) -> Memory:
    return await _notebook(me).edit(memory_id, body.text)


@router.delete("/memories/{memory_id}", status_code=204)
async def delete_memory(memory_id: str, me: Me) -> None:
    await _notebook(me).delete(memory_id)
