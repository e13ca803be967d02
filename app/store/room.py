"""The bytes that a user or a tenant has stored, in files and in messages."""

from sqlalchemy import bindparam, func, select

from .database import Session
from .owned import Scope, Total
from .schema import attachments, owners, threads
from .sql import micros
from .usage import lock_owner

# Files that are being written count, and those that wait to be removed do not.
_FILES = select(func.sum(attachments.c.size)).where(attachments.c.ready | (attachments.c.expires_at > bindparam("now")))
_TEXT = select(func.sum(threads.c.text_bytes))
_SUMS = (_FILES, attachments.c.owner), (_TEXT, threads.c.owner)
_TOTALS = [Total(*each) for each in _SUMS]
_LOCK = select(*(query.where(owner == bindparam("owner")).scalar_subquery() for query, owner in _SUMS), owners.c.owner)
_LOCK = _LOCK.where(owners.c.owner == bindparam("owner")).with_for_update()


async def used(db: Session, owner: str, scope: Scope) -> int:
    return sum([await total.of(db, owner, scope, now=micros()) for total in _TOTALS])


async def lock_and_measure(db: Session, owner: str) -> int:
    """`lock_owner` and `used` in one statement. It may miss what the lock's last holder added."""
    if row := await db.first(_LOCK, owner=owner, now=micros()):
        return int(row[0] or 0) + int(row[1] or 0)
    await lock_owner(db, owner)
    return await used(db, owner, "user")
