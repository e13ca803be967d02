"""Declaring a table, and whose data it holds.

Deleting a thread, erasing or moving a user, and the export all go by these declarations, so a feature's tables take
part in them with no code of their own.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Column, Index, MetaData, Table, text
from sqlalchemy.schema import SchemaItem

metadata = MetaData()


@dataclass(frozen=True)
class Belongs:
    """The columns that tie a row to a user, a thread or a run. A row is deleted with any of those.

    Columns named `tenant` and `user_id` are taken to repeat the owner's, and change with it.
    """

    owner: str | None = None
    thread: str | None = None  # holds a thread's uid; or null, if the row is only its owner's
    run: str | None = None
    is_total: bool = False  # its rows only count things, so an erasure keeps them and takes the name off
    is_derived: bool = False  # made from other tables, so a move drops both owners' rows, to be made again
    sequence: str | None = None  # with `thread`, names a message's row, which the row follows when that moves
    mentions: tuple[str, ...] = ()  # columns whose JSON may name another user, as an `Author` or in a `Verdict`
    export: str | None = None  # the `kind` of its records in an export; its columns are then a public format
    unexported: tuple[str, ...] = ()  # columns that mean nothing in another database, and are null after an import
    imported: Callable[[Any, Any], Awaitable[None]] | None = None  # given the session and each row that an import adds
    deleting: Callable[[Any, Any], Awaitable[None]] | None = None  # given the session and a thread, before its rows go


NOBODY = Belongs()
"""For a table that holds nothing of any user's."""


def table(name: str, belongs: Belongs, *items: SchemaItem) -> Table:
    return Table(f"treadle_{name}", metadata, *items, info={"belongs": belongs})


def declared() -> list[tuple[Table, Belongs]]:
    """Every table, each before those that were declared ahead of it, which its rows may depend on."""
    return [(each, each.info["belongs"]) for each in reversed(metadata.tables.values())]


def key(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def partial_index(name: str, where: str, *columns: str) -> Index:
    """Other rows then cost it nothing, except on MySQL, which indexes them all."""
    return Index(name, *columns, postgresql_where=text(where), sqlite_where=text(where))
