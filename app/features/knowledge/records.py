"""Documents and passages, as callers see them."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal, Self

from pydantic import Field

from ...core.records import JsonObject, Record


class Details(Record):
    title: str
    metadata: JsonObject = Field(default_factory=dict)
    notes: list[str] = Field(default_factory=list, description="What was guessed or left out in reading its file.")
    reason: str | None = Field(default=None, description="Why a file in the folder gave no text.")


class Document(Details):
    id: str
    status: Literal["indexing", "ready", "failed"] = Field(description="It is `ready` once it can be found.")
    characters: int
    from_folder: bool
    updated_at: datetime


class DocumentText(Record):
    text: str
    pages: int = Field(description="How many the document has; 0 if it has none.")


class PassageMatch(Record):
    document_id: str
    title: str
    page: int | None
    text: str
    score: float = Field(description="Higher is better. It means nothing beside another search's.")
    metadata: JsonObject = Field(description="The document's.")


@dataclass
class Content:
    """What was read from a text or a file. With a `reason`, that is nothing."""

    title: str
    text: str = ""
    has_pages: bool = False
    notes: list[str] = field(default_factory=list)
    reason: str | None = None

    def titled(self, title: str | None) -> Self:
        return replace(self, title=title) if title else self
