"""An attachment that users' code can read."""

from collections.abc import Awaitable, Callable

from pydantic import PrivateAttr

from .errors import NotFound
from .files import ORIGINAL, Attachment

FileParts = dict[str, bytes] | Callable[[Attachment, str], Awaitable[bytes]]
"""A file's parts, or a way to fetch one."""


class ReadableAttachment(Attachment):
    """An attachment that knows where its bytes are, so that its message can go to any store."""

    _source: FileParts = PrivateAttr()

    @classmethod
    def of(cls, attachment: Attachment, source: FileParts) -> "ReadableAttachment":
        readable = cls.model_validate(dict(attachment))
        readable._source = source
        return readable

    async def read(self, part: str = ORIGINAL) -> bytes:
        """The file, or one of its `parts`, such as "text"."""
        check_part(self, part)
        return self._source[part] if isinstance(self._source, dict) else await self._source(self, part)


def check_part(file: Attachment, part: str) -> None:
    if part != ORIGINAL and part not in file.parts:
        raise NotFound(f"{file.filename!r} has no part {part!r}. Its parts are {file.parts}.")
