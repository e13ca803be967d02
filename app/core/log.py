"""Entries of a run's event log. An event is encoded once, and readers pass its bytes along."""

import re
from collections.abc import Callable
from functools import cache
from time import monotonic
from typing import Literal, NamedTuple

import orjson
from pydantic import TypeAdapter

from .encoding import to_json
from .errors import InvalidRequest
from .events import EVENT_TYPES, ExecutionEvent
from .records import Record, now

ChunkType = Literal["llm_stream_chunk", "llm_thinking_chunk"]
CHUNK_FIELDS = {"llm_stream_chunk": "content_chunk", "llm_thinking_chunk": "thinking_chunk"}

_BURST_SECONDS = 0.001  # chunks that follow one another within this time share a timestamp
_KNOWN_TYPES = frozenset(EVENT_TYPES.values())

EPOCH = 2**32
"""A position is `epoch * EPOCH + seq`. Each claim of a run starts a new epoch, so an id that a client saw but
that was never stored is not given out again."""


class Entry(NamedTuple):
    position: int
    type: str
    json: bytes

    def event(self) -> ExecutionEvent:
        return _events().validate_json(self.json)

    @property
    def is_known(self) -> bool:
        """False for a type of event that only a newer release has."""
        return self.type in _KNOWN_TYPES


@cache
def _events() -> TypeAdapter[ExecutionEvent]:
    return TypeAdapter(ExecutionEvent)


def encode_event(position: int, run_id: str, data: Record) -> Entry:
    kind = EVENT_TYPES[type(data)]
    return Entry(position, kind, to_json({"type": kind, "run_id": run_id, "timestamp": now(), "data": data}))


def chunk_encoder(kind: ChunkType, run_id: str, message_id: str) -> Callable[[int, str], Entry]:
    """`encode_event` for the chunks of one message, with all that they share encoded ahead."""
    data = {"message_id": message_id, CHUNK_FIELDS[kind]: "%b"}
    template = to_json({"type": kind, "run_id": run_id, "timestamp": "%b", "data": data}).replace(b'"%b"', b"%b")

    stamp, stamped_at, last = b"", 0.0, 0

    def encode(position: int, text: str) -> Entry:
        nonlocal stamp, stamped_at, last
        if position != last + 1 or monotonic() - stamped_at > _BURST_SECONDS:
            stamp, stamped_at = orjson.dumps(now(), option=orjson.OPT_UTC_Z), monotonic()
        last = position
        json = template % (stamp, orjson.dumps(text))
        return tuple.__new__(Entry, (position, kind, json))  # twice as fast as Entry()

    return encode


def event_id(position: int) -> str:
    return "{}.{}".format(*divmod(position, EPOCH))


def position_of(event_id: str) -> int:
    if not (match := re.fullmatch(r"([0-9]{1,9})\.([0-9]{1,9})", event_id)):
        raise InvalidRequest(f"{event_id[:40]!r} is not an event id. Send the `id` of the last event received.")
    return int(match[1]) * EPOCH + int(match[2])
