"""Secrets that every replica must agree on, with no setting to keep in step."""

from secrets import token_urlsafe

from sqlalchemy import bindparam, select

from .database import Session
from .schema import secrets
from .sql import upsert

_INSERT = upsert(secrets)
_GET = select(secrets.c.value).where(secrets.c.name == bindparam("name"))


async def get_or_create(db: Session, name: str) -> str:
    await db.run(_INSERT, name=name, value=token_urlsafe(32))
    return str((await db.all(_GET, name=name))[0].value)
