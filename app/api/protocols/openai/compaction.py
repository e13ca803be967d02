"""Compacting a history. It is stored as a thread, and the client is given a short item that stands for it."""

from ....core.messages import Thread, Usage
from ....core.records import JsonObject, new_id, now
from ...deps import Caller
from ..sent import as_ignored
from .answering import chosen_model
from .ask import Ask
from .errors import invalid
from .history import SentHistory
from .importing import THREAD_METADATA, Import
from .responses_output import usage_object


async def compact(me: Caller, ask: Ask) -> JsonObject:
    if not ask.is_stored:
        raise invalid("store", "a compacted history must be stored, since the item only names it.")
    importing = Import(me, await chosen_model(me, ask.model), ask)
    point = await SentHistory(me, ask).starting_point()
    if not (point.thread or point.rest):
        raise invalid(ask.field_name, "there is nothing to compact.")
    async with importing.messages(point, point.rest, is_followed=False) as added:
        if point.thread:
            thread = (await me.runtime.threads.branch(point.thread, point.count, added)).thread
        else:
            thread = await me.runtime.threads.create(me.principal, Thread(metadata=THREAD_METADATA), added)
    item = {"type": "compaction", "id": new_id("cmp"), "encrypted_content": f"{thread.id}:{thread.message_count}"}
    system = [
        {
            "type": "message",
            "id": new_id("msg"),
            "status": "completed",
            "role": "system",
            "content": [{"type": "input_text", "text": text}],
        }
        for text in ask.system
    ]
    return {
        "id": new_id("resp"),
        "object": "response.compaction",
        "created_at": int(now().timestamp()),
        "output": [*system, item],
        "usage": usage_object(Usage()),
        "treadle": {"ignored": as_ignored(ask.ignored)},
    }
