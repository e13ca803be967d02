"""Indexing messages. A message's row says whether that is done, so a run does nothing for it and a crash loses none."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ...agent import tool_names
from ...core.fairness import in_slices
from ...core.messages import Message
from ...ranking import Passage, split
from ...store import unindexed
from ...store.database import Database
from ...store.sql import micros
from ...store.unindexed import Unindexed
from . import index
from .collection import Collection
from .index import Entry, Origin
from .tables import MESSAGES

log = logging.getLogger("treadle.search")

BATCH = 500
MAX_RESULT_CHARS = 100_000  # a tool's result can be of any length
LOCKED_SECONDS = 0.05


async def index_messages(database: Database, only: Collection | None) -> bool:
    """One batch. Returns whether there may be more."""
    async with database.read() as db:
        batch, has_more = await unindexed.read(db, only.owner if only else None, BATCH)
    if not batch:
        return False
    entries = await in_slices((at, entry) for at, each in enumerate(batch) for entry in _entries_if_readable(each))
    async with database.transaction() as db:
        taken, by_owner = await unindexed.take(db, batch), defaultdict[str, list[Entry]](list)
        for at, entry in entries:
            if taken[at] and (owner := batch[at].owner) is not None:
                by_owner[owner].append(entry)
        await index.add(db, MESSAGES, by_owner)
    if not any(taken):
        await asyncio.sleep(LOCKED_SECONDS)
    return has_more or not all(taken)


def _entries_if_readable(row: Unindexed) -> Iterator[Entry]:
    """One damaged row must not hold up everyone's messages."""
    try:
        yield from _entries(row)
    except (ValueError, OverflowError) as error:
        log.warning("Message %s cannot be read (%s), so no search will find it.", row.id, type(error).__name__)


def _entries(row: Unindexed) -> Iterator[Entry]:
    if row.owner is not None and (message := searchable(row.message())):
        origin = Origin(row.transcript, message.id, message.sequence, micros(message.created_at))
        filenames = " ".join(file.filename for file in message.attachments)
        passages: Sequence[Passage] = list(split(message.content))
        if filenames and not passages:
            yield Entry(origin, Passage(filenames[:1000]))
        for passage in passages:
            yield Entry(origin, passage, filenames)


def searchable(message: Message) -> Message | None:
    """What clients are shown of it. Treadle's own tools only repeat what stands elsewhere, and may since be deleted."""
    if not (shown := message.for_clients()) or shown.role != "tool":
        return shown
    name = shown.name or ""
    if name.startswith(tool_names.PREFIX) and not name.startswith(tool_names.MEMBER_PREFIX):
        return None
    return shown.model_copy(update={"content": shown.content[:MAX_RESULT_CHARS]})
