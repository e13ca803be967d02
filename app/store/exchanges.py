"""Exchanges: the requests of clients that name no thread, each with the run that answered it."""

from typing import NamedTuple

from sqlalchemy import bindparam, select

from .database import Session
from .schema import exchanges
from .sql import upsert


class Exchange(NamedTuple):
    run_id: str
    position: int  # in the run's log; the answer is what follows, up to the next pause or the end
    owner: str
    details: str  # JSON, which is the protocol's own
    asked: str  # a digest of the request's history
    imported: str | None  # and of its start, if the request had to store that
    is_owed: bool | None  # true if its answer was broken off, and false once that was made good


_INSERT = upsert(exchanges)
_THIS = (exchanges.c.run_id == bindparam("of_run")) & (exchanges.c.position == bindparam("at"))
_OWN = select(exchanges).where(exchanges.c.owner == bindparam("owner"))
_GET = _OWN.where(_THIS)
_NEWEST = _OWN.order_by(exchanges.c.run_id.desc()).limit(bindparam("limit"))
_ASKED = _NEWEST.where(exchanges.c.asked == bindparam("digest"))
_IMPORTED = _NEWEST.where(exchanges.c.imported == bindparam("digest"))
_UPDATE = exchanges.update().where(_THIS)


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


async def set_owed(db: Session, run_id: str, position: int, is_owed: bool) -> None:
    await db.run(_UPDATE, of_run=run_id, at=position, is_owed=is_owed)
