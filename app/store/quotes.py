"""A stored event holds no copy of a message. It has a marker in its place, which is filled in when it is read."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

from ..core.encoding import from_json, to_json
from ..core.log import Entry
from ..core.messages import Message
from . import messages, steps
from .database import Session

SHORTEST_BYTES = 16  # a shorter text could be part of the event's own structure, or of another marker
CALLS_STEP = "treadle.pending.{}"
_MARKER = re.compile(rb"\x01(\w+):([\w-]+):(\d+):(\d+)\x01")  # JSON never holds a raw control character


class Quote(NamedTuple):
    """Some of a message, as it stands in an event's JSON: the whole of it, its content in a string, or as a value.

    The form "calls" is instead some of a stored list of pending calls. `sequence` is then the list's number, and
    `transcript` is a mask in hex, with a bit for each call.
    """

    form: Literal["message", "text", "json", "calls"]
    transcript: str
    sequence: int
    json: bytes


def text_in_json(text: str) -> bytes:
    return to_json(text)[1:-1]


def without(entry: Entry, quotes: Iterable[Quote]) -> Entry:
    """The entry as it is stored."""
    head, data, rest = entry.json.partition(b'"data":')
    for quote in quotes:
        if len(quote.json) >= SHORTEST_BYTES:
            marker = f"\x01{quote.form}:{quote.transcript}:{quote.sequence}:{len(quote.json)}\x01".encode()
            pieces = rest.split(b"\x01")  # every other one is the inside of an earlier marker
            pieces[::2] = [piece.replace(quote.json, marker) for piece in pieces[::2]]
            rest = b"\x01".join(pieces)
    return Entry(entry.position, entry.type, head + data + rest)


def filled_size(entry: Entry) -> int:
    quoted = _MARKER.findall(entry.json) if b"\x01" in entry.json else ()
    return len(entry.json) + sum([int(size) for *_, size in quoted])


def list_of_calls(entry: Entry) -> int | None:
    """The number of the stored list that a pause's calls are from."""
    return next((int(number) for form, _, number, _ in _MARKER.findall(entry.json) if form == b"calls"), None)


async def filled(db: Session, run_id: str, entries: list[Entry]) -> list[Entry]:
    """A root run's entries as they were sent. Empty if their thread has been deleted meanwhile."""
    wanted: dict[bytes, set[int]] = defaultdict(set)
    list_numbers: set[int] = set()
    for entry in entries:
        if b"\x01" in entry.json:
            for form, transcript, sequence, _ in _MARKER.findall(entry.json):
                (list_numbers if form == b"calls" else wanted[transcript]).add(int(sequence))
    if not (wanted or list_numbers):
        return entries
    lists = {
        number: step for number in list_numbers if (step := await steps.find(db, run_id, CALLS_STEP.format(number)))
    }
    bodies = {  # a member's messages stay where they are, but a thread's ("t_") may have moved
        name: await messages.bodies(db, name.decode(), sequences, run_id if name.startswith(b"t_") else None)
        for name, sequences in wanted.items()
    }
    if len(lists) < len(list_numbers) or any(len(bodies[name]) < len(sequences) for name, sequences in wanted.items()):
        return []

    def fill(marker: re.Match[bytes]) -> bytes:
        if marker[1] == b"calls":
            mask, calls = int(marker[2], 16), lists[int(marker[3])]["calls"]
            return ",".join(call for index, call in enumerate(calls) if mask >> index & 1).encode()
        body = bodies[marker[2]][int(marker[3])]
        if marker[1] == b"message":
            return to_json(Message.model_validate_json(body))
        content: str = from_json(body).get("content", "")
        return text_in_json(content) if marker[1] == b"text" else content.encode()

    return [each._replace(json=_MARKER.sub(fill, each.json)) if b"\x01" in each.json else each for each in entries]
