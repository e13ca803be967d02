"""Splits a stream of server-sent events."""


class EventSplitter:
    """Bytes in, cut anywhere; the data of each whole event out. Every format names its events in the data."""

    def __init__(self) -> None:
        self._line: list[bytes] = []  # the pieces of a line that has not ended
        self._data: list[bytes] = []  # the data lines of an event that has not ended
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        if self._after_cr or b"\r" in chunk:
            chunk = chunk.removeprefix(b"\n") if self._after_cr else chunk
            self._after_cr = chunk.endswith(b"\r")
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        lines = chunk.split(b"\n")
        rest = lines.pop()
        if lines and self._line:
            lines[0] = b"".join([*self._line, lines[0]])
            self._line.clear()
        if rest:
            self._line.append(rest)

        events, data = [], self._data
        for line in lines:
            if line.startswith(b"data:"):
                data.append(line[5:])
            elif data and not line:
                events.append(b"\n".join(data))
                data.clear()
        return events
