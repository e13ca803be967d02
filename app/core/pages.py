"""A list, a page at a time."""

import re
from typing import Any, Generic, TypeVar

from pydantic import Field

from .errors import InvalidRequest
from .records import Record

T = TypeVar("T")


class Page(Record, Generic[T]):
    data: list[T]
    next_cursor: str | None = Field(default=None, description="Send it as `cursor` for the next page.")

    @classmethod
    def model_parametrized_name(cls, params: tuple[Any, ...]) -> str:
        return f"{params[0].__name__}Page"


def read_cursor(cursor: str | None, pattern: str) -> re.Match[str] | None:
    if not cursor:
        return None
    if match := re.fullmatch(pattern, cursor, re.ASCII):
        return match
    raise InvalidRequest("cursor: send the `next_cursor` of this list's last page, unchanged.", code="invalid_cursor")
