"""Exchanges: the requests of clients that name no thread, each with the run that answered it."""

from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import bindparam, select

from .database import Session
from .schema import exchanges
from .sql import upsert

KEPT_FOR_RETRIES = timedelta(hours=1)
"""For this long after its run, a request can get an answer that was cut off, even one that is not to be stored."""


class Exchange(NamedTuple):
    run_id: str
    position: int  # in the run's log; the answer is what follows, up to the next pause or the end
    owner: str
    details: str  # JSON, which is the protocol's own
    asked: str  # a digest of the request's history
    imported: str | None  # and of its start, if the request had to store that
    is_owed: bool | None  # true if its answer was broken off, and false once that was made good
    unstored_at: int | None  # when it came, if it asked that its conversation be not kept


_INSERT = upsert(exchanges)
_THIS = (exchanges.c.run_id == bindparam("of_run")) & (exchanges.c.position == bindparam("at"))
_OWN = select(exchanges).where(exchanges.c.owner == bindparam("owner"))
_GET = _OWN.where(_THIS)
_NEWEST = _OWN.order_by(exchanges.c.run_id.desc()).limit(bindparam("limit"))
_ASKED = _NEWEST.where(exchanges.c.asked == bindparam("digest"))
_IMPORTED = _NEWEST.where(exchanges.c.imported == bindparam("digest"))
_UPDATE = exchanges.update().where(_THIS)
_SETTLE = _UPDATE.where(exchanges.c.is_owed.is_not(False))


async def insert(db: Session, exchange: Exchange) -> None:
    await db.run(_INSERT, **exchange._asdict())


async def find(db: Session, owner: str, run_id: str, position: int) -> Exchange | None:
    row = await db.first(_GET, owner=owner, of_run=run_id, at=position)
    return Exchange(*row) if row else None


async def that_asked(db: Session, owner: str, digest: str, limit: int) -> list[Exchange]:
    """Newest first."""
    return [Exchange(*row) for row in await db.all(_ASKED, owner=owner, digest=digest, limit=limit)]


async def that_imported(db: Session, owner: str, digest: str, limit: int) -> list[Exchange]:
    """Newest first."""
    return [Exchange(*row) for row in await db.all(_IMPORTED, owner=owner, digest=digest, limit=limit)]


async def owe(db: Session, run_id: str, position: int) -> None:
    await db.run(_UPDATE, of_run=run_id, at=position, is_owed=True)


async def settle(db: Session, run_id: str, position: int) -> bool:
    """False if another request has made the answer good first."""
    return bool(await db.run(_SETTLE, of_run=run_id, at=position, is_owed=False))
