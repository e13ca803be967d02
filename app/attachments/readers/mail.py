"""E-mail: its headers, its body as a mail program shows it, and the text of its attachments."""

import email
import email.policy
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from email.message import EmailMessage
from typing import cast

from ...core.charsets import known_encoding
from ...core.errors import InvalidRequest
from . import html
from .base import CORRUPT, Reading, Source, Unreadable

HEADERS = ("From", "To", "Cc", "Bcc", "Reply-To", "Date", "Subject")


def read(source: Source, read_file: Callable[[Source], Reading]) -> Reading:
    """`read_file` reads an attachment of any type."""
    is_mailbox = source.data.startswith(b"From ")
    letters = re.split(rb"(?m)^From \S+ +\w{3} \w{3} .*\n", source.data) if is_mailbox else [source.data]
    reader = _Reader(source, read_file)
    messages = (
        email.message_from_bytes(letter.removeprefix(b"\xef\xbb\xbf"), policy=email.policy.default)
        for letter in letters
        if letter
    )
    text = "\n\n".join(section for message in messages for section in reader.message(message))
    return Reading(text, reader.attributes, notes=reader.notes)


class _Reader:
    def __init__(self, source: Source, read_file: Callable[[Source], Reading]) -> None:
        self._source, self._read_file = source, read_file
        self.attributes: dict[str, object] = {}
        self.notes: list[str] = []

    def message(self, message: EmailMessage) -> Iterator[str]:
        yield "\n".join(f"{name}: {value}" for name in HEADERS for value in message.get_all(name, []))
        yield from self._part(message)

    def _part(self, part: EmailMessage) -> Iterator[str]:
        kind = part.get_content_type()
        if part.is_multipart():
            children = cast(list[EmailMessage], part.get_payload())
            if part.get_content_maintype() == "message":
                for child in children:
                    yield "[Enclosed e-mail]"
                    yield from self.message(child)
                return
            if kind == "multipart/alternative":  # the last form of the body is the richest, and the one that is shown
                forms = [child for child in children if child.get_body(("html", "plain")) is not None]
                children = [child for child in children if child not in forms[:-1]]
            for child in children:
                yield from self._part(child)
        elif part.get_content_maintype() in ("text", "multipart") and not part.get_filename():
            yield self._body(part)
        else:
            yield self._attachment(part, part.get_filename() or kind)

    def _body(self, part: EmailMessage) -> str:
        source = self._source_of(part, "")
        if not source.data.strip():
            return ""
        reading = html.read(source, links=True) if part.get_content_subtype() == "html" else source.decode()
        if reading.attributes.get("encoding_guessed"):
            self.attributes |= reading.attributes
        self.notes += reading.notes
        return (reading.text or "").strip()

    def _attachment(self, part: EmailMessage, name: str) -> str:
        try:
            reading = self._read_file(self._source_of(part, name))
        except Exception as error:  # one bad attachment must not cost the rest
            reading = Reading(notes=[str(error) if isinstance(error, Unreadable) else CORRUPT])
        if not reading.text:
            reading.notes.insert(0, "Its content is left out.")
        elif reading.pictures.keys() - {"preview"}:
            reading.notes.append("Its pictures are left out.")
        self.notes += [f"The attachment {name!r}: {note}" for note in reading.notes]
        return f"[Attachment: {name}]\n{reading.text or '(Not read.)'}"

    def _source_of(self, part: EmailMessage, name: str) -> Source:
        encoding = self._source.request.encoding
        with suppress(InvalidRequest):
            encoding = known_encoding(part.get_content_charset()) or encoding
        request = replace(self._source.request, filename=name, encoding=encoding)
        return Source(cast(bytes, part.get_payload(decode=True) or b""), request, self._source.started)
