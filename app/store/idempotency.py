"""Idempotency keys: what each one created."""

from typing import NamedTuple

from sqlalchemy import bindparam, select

from ..core.encoding import to_json_text
from ..core.errors import Conflict
from .database import Session
from .schema import idempotency_keys as keys
from .sql import containing, micros, upsert


class IdempotencyKey(NamedTuple):
    token: str
    fingerprint: str  # of the request that it came with


_INSERT = upsert(keys)
_THIS_KEY = (keys.c.owner == bindparam("of_owner")) & (keys.c.token == bindparam("of_token"))
_GET = select(keys).where(_THIS_KEY)
_UPDATE = keys.update().where(_THIS_KEY)
_EXPIRE = keys.delete().where(keys.c.created_at < bindparam("before"))
_FORGET_RESPONSES = keys.update().where(keys.c.response.like(bindparam("pattern"), escape="!"))


async def recall(db: Session, owner: str, key: IdempotencyKey | None) -> str | None:
    """The id of what an earlier request with this key created."""
    row = key and await db.first(_GET, of_owner=owner, of_token=key.token)
    if not key or not row:
        return None
    if row.fingerprint != key.fingerprint:
        raise Conflict("This Idempotency-Key came with another request. Use a new key.", code="idempotency_conflict")
    return str(row.object_id)


async def reserve(db: Session, owner: str, key: IdempotencyKey | None, object_id: str) -> str | None:
    """Tie the key to what this transaction creates; or, if another got there first, `recall`."""
    if not key or await db.run(_INSERT, owner=owner, **key._asdict(), object_id=object_id, created_at=micros()):
        return None
    return await recall(db, owner, key)


async def redirect(db: Session, owner: str, key: IdempotencyKey | None, object_id: str) -> None:
    """Tie a key that this transaction reserved to another object."""
    if key:
        await db.run(_UPDATE, of_owner=owner, of_token=key.token, object_id=object_id)


async def response_to(db: Session, owner: str, key: IdempotencyKey) -> str | None:
    """What `keep_response` stored for an earlier request with this key."""
    row = await recall(db, owner, key) is not None and await db.first(_GET, of_owner=owner, of_token=key.token)
    return row.response if row else None


async def keep_response(db: Session, owner: str, key: IdempotencyKey, response: str | None) -> None:
    await db.run(_INSERT, owner=owner, **key._asdict(), object_id="", created_at=micros(), response=response)


async def forget_responses_naming(db: Session, name: str) -> None:
    """Such as an operator's, about that user's run. A repeat of its request is then answered afresh."""
    quoted = to_json_text(to_json_text(name))[1:-1]  # a response is JSON inside JSON
    await db.run(_FORGET_RESPONSES, pattern=containing(quoted), response=None)


async def expire(db: Session, before: int) -> None:
    await db.run(_EXPIRE, before=before)
