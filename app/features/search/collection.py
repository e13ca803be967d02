"""Naming a collection in a statement. The owner is part of every look-up."""

from typing import NamedTuple

from sqlalchemy import ColumnElement, Table, and_, bindparam

from .postings import BLOCK


class Collection(NamedTuple):
    owner: str
    name: str

    @property
    def values(self) -> dict[str, str]:
        """For `in_collection`."""
        return {"of_owner": self.owner, "of_name": self.name}

    @property
    def columns(self) -> dict[str, str]:
        return {"owner": self.owner, "collection": self.name}

    def values_of_block(self, block: int) -> dict[str, str | int]:
        """For `in_block`."""
        return {**self.values, "first": block * BLOCK, "last": (block + 1) * BLOCK - 1}


def in_collection(table: Table) -> ColumnElement[bool]:
    return and_(table.c.owner == bindparam("of_owner"), table.c.collection == bindparam("of_name"))


def in_block(table: Table) -> ColumnElement[bool]:
    return and_(in_collection(table), table.c.number.between(bindparam("first"), bindparam("last")))
