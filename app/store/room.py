"""The bytes that a user or a tenant has stored, in files, in messages and in what features keep for them."""

from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Select, bindparam, func, select

from .database import Session
from .owned import Scope, Total
from .schema import attachments, owners, threads
from .sql import micros
from .usage import lock_owner

_TOTALS: list[Total] = []


def count(size: Select[Any], owner: ColumnElement[Any]) -> None:
    """Have a sum over a table's rows count toward their owner's room. Call it where the table is defined."""
    _TOTALS.append(Total(size, owner))
    _lock.cache_clear()


@cache
def _lock() -> Select[Any]:
    sums = [total.of_user.scalar_subquery() for total in _TOTALS]
    return select(*sums, owners.c.owner).where(owners.c.owner == bindparam("owner")).with_for_update()


# Files that are being written count, and those that wait to be removed do not.
_IS_KEPT = attachments.c.ready | (attachments.c.expires_at > bindparam("now"))
count(select(func.sum(attachments.c.size)).where(_IS_KEPT), attachments.c.owner)
count(select(func.sum(threads.c.text_bytes)), threads.c.owner)


async def used(db: Session, owner: str, scope: Scope) -> int:
    return sum([await total.of(db, owner, scope, now=micros()) for total in _TOTALS])


async def lock_and_measure(db: Session, owner: str) -> int:
    """`lock_owner` and `used` in one statement. It may miss what the lock's last holder added."""
    if row := await db.first(_lock(), owner=owner, now=micros()):
        return sum(int(size or 0) for size in row[:-1])
    await lock_owner(db, owner)
    return await used(db, owner, "user")
