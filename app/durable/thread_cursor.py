"""Where a reader of a thread stands. Runs go on side by side, so it holds a position in each that is still open."""

import base64
import re
import zlib
from dataclasses import dataclass, field, replace

from ..core.errors import InvalidRequest
from ..core.log import EPOCH

LONGEST_PLAIN = 200  # characters; a longer id is compressed, so that it fits in a header with a thousand tasks open
LONGEST = 2**17

_NUMBER = r"[0-9]{1,9}"
_ID = re.compile(rf"([0-9a-f]{{8}})-({_NUMBER})-({_NUMBER})-({_NUMBER})((?:_{_NUMBER}\.{_NUMBER}\.{_NUMBER})*)")


def mark_of(thread_uid: str) -> str:
    """Enough of a uid to tell a thread from an earlier one with the same id."""
    return thread_uid[-8:]


@dataclass
class ThreadCursor:
    mark: str = ""
    rewinds: int = 0
    sequence: int = 0  # the reader has the thread's messages up to this one, and those of its open runs
    number: int = 0  # it has read the runs up to this one to their end, except those that are open
    open: dict[int, int] = field(default_factory=dict)  # its position in each, by number

    def at(self, number: int, position: int) -> "ThreadCursor":
        return replace(self, open=self.open | {number: position})

    def __str__(self) -> str:
        """As an event's id."""
        parts, last = [f"{self.mark}-{self.rewinds}-{self.sequence}-{self.number}"], 0
        for number, position in sorted(self.open.items()):
            parts.append("{}.{}.{}".format(number - last, *divmod(position, EPOCH)))
            last = number
        text = "_".join(parts)
        if len(text) <= LONGEST_PLAIN:
            return text
        return "z" + base64.urlsafe_b64encode(zlib.compress(text.encode())).decode().rstrip("=")

    @classmethod
    def of(cls, event_id: str) -> "ThreadCursor":
        if match := _ID.fullmatch(_plain(event_id)):
            cursor, number = cls(match[1], int(match[2]), int(match[3]), int(match[4])), 0
            for part in match[5].split("_")[1:]:
                step, epoch, count = map(int, part.split("."))
                cursor.open[number := number + step] = epoch * EPOCH + count
            if number <= cursor.number:
                return cursor
        raise InvalidRequest(f"{event_id[:40]!r} is not the id of a thread's event. Send the last one received.")


def _plain(event_id: str) -> str:
    if not event_id.startswith("z"):
        return event_id
    try:
        return zlib.decompressobj().decompress(base64.urlsafe_b64decode(event_id[1:] + "=="), LONGEST).decode()
    except (ValueError, zlib.error):
        return ""
