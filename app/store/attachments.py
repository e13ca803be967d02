"""Attachments' rows, and which threads hold them.

A row exists from before its first byte is stored until after its last is removed, so no file is ever lost track of.
It is `ready`, and can be found, only while all of its bytes are there.
"""

from collections.abc import Collection

from sqlalchemy import ClauseElement, bindparam, exists, select

from ..core.errors import NotFound
from ..core.files import Attachment
from . import messages
from .database import Session
from .schema import attachment_holds as holds
from .schema import attachments, threads
from .sql import micros, one_of, upsert

_BY_ID = attachments.c.id == bindparam("file_id")
_FINDABLE = attachments.c.owner == bindparam("owner"), attachments.c.ready
_GET = select(attachments.c.body).where(_BY_ID, *_FINDABLE)
_INSERT = attachments.insert()
_UPDATE = attachments.update().where(_BY_ID)
_MARK_READY = _UPDATE.where(attachments.c.expires_at > bindparam("now"))
_OF_OWNER = (
    select(attachments.c.id, attachments.c.ready)
    .where(attachments.c.owner == bindparam("owner"))
    .order_by(attachments.c.id)
)
_LOCK_OF_OWNER = _OF_OWNER.with_for_update()
_DELETE = attachments.delete().where(_BY_ID)
_DUE = (
    select(attachments.c.id)
    .where(attachments.c.expires_at <= bindparam("now"))
    .order_by(attachments.c.expires_at)
    .limit(bindparam("limit"))
    .with_for_update(skip_locked=True)
)
_HOLDER = select(threads.c.uid).where(threads.c.uid == bindparam("thread_uid")).with_for_update()
_HOLD = upsert(holds)
_OF_THREAD = holds.c.thread_uid == bindparam("thread_uid")
_HELD = select(holds.c.attachment_id).where(_OF_THREAD)
_UNHOLD = holds.delete().where(_OF_THREAD, holds.c.attachment_id == bindparam("file_id"))
_CONDEMN = _UPDATE.where(~exists().where(holds.c.attachment_id == attachments.c.id)).values(ready=False, expires_at=0)


def _lock(dialect: str) -> ClauseElement:
    found = select(attachments.c.id).where(one_of(dialect, attachments.c.id, "ids"), *_FINDABLE)
    return found.order_by(attachments.c.id).with_for_update()


async def insert(db: Session, owner: str, attachment: Attachment, expires_at: int) -> None:
    body = attachment.model_dump_json()
    await db.run(
        _INSERT, id=attachment.id, owner=owner, size=attachment.size, ready=False, body=body, expires_at=expires_at
    )


async def mark_ready(db: Session, attachment_id: str, expires_at: int) -> bool:
    """False if it was condemned while it was being written."""
    return bool(await db.run(_MARK_READY, file_id=attachment_id, now=micros(), ready=True, expires_at=expires_at))


async def get(db: Session, owner: str, attachment_id: str) -> Attachment:
    if row := await db.first(_GET, owner=owner, file_id=attachment_id):
        return Attachment.model_validate_json(row.body)
    raise NotFound.of("attachment", attachment_id)


async def lock(db: Session, owner: str, ids: Collection[str]) -> list[str]:
    """Those of the ids that exist."""
    return [row.id for row in await db.all(_lock, owner=owner, ids=list(ids))] if ids else []


async def lock_holder(db: Session, thread_uid: str) -> bool:
    """Whether the thread exists."""
    return bool(await db.first(_HOLDER, thread_uid=thread_uid))


async def hold(db: Session, owner: str, thread_uid: str, ids: Collection[str]) -> None:
    """Keep these files for as long as the thread lives."""
    found = await lock(db, owner, ids)
    if missing := set(ids) - set(found):
        raise NotFound.of("attachment", min(missing))
    await db.run_each(_HOLD, [{"thread_uid": thread_uid, "attachment_id": file_id} for file_id in found])
    await db.run_each(_UPDATE, [{"file_id": file_id, "expires_at": None} for file_id in found])


async def unhold(db: Session, thread_uid: str, ids: Collection[str]) -> None:
    """End this thread's hold on files that another thread now holds."""
    await db.run_each(_UNHOLD, [{"thread_uid": thread_uid, "file_id": file_id} for file_id in ids])


async def held_by(db: Session, thread_uid: str) -> list[str]:
    return [row.attachment_id for row in await db.all(_HELD, thread_uid=thread_uid)]


async def in_first_messages(db: Session, thread_uid: str, count: int) -> list[Attachment]:
    """Most threads hold no file, and their messages are not searched. A message may name a file that was lost."""
    held = set(await held_by(db, thread_uid)) if count else set()
    return [file for file in await messages.files(db, thread_uid, count) if file.id in held] if held else []


async def let_go(db: Session, owner: str, ids: Collection[str]) -> list[str]:
    """Of the files of threads that have just been deleted, those that no other holds, now condemned."""
    return [file_id for file_id in await lock(db, owner, ids) if await condemn(db, file_id)]


async def condemn(db: Session, attachment_id: str) -> bool:
    """Mark a locked file for removal, unless a thread holds it."""
    return bool(await db.run(_CONDEMN, file_id=attachment_id))


async def condemn_all_of(db: Session, owner: str) -> list[str]:
    """Those that no thread holds, ready or not."""
    return [row.id for row in await db.all(_LOCK_OF_OWNER, owner=owner) if await condemn(db, row.id) or not row.ready]


async def condemn_expired(db: Session, now: int, limit: int) -> list[str]:
    """Returns them, along with earlier ones whose removal failed."""
    ids = [row.id for row in await db.all(_DUE, now=now, limit=limit)]
    await db.run_each(_UPDATE, [{"file_id": file_id, "ready": False} for file_id in ids])
    return ids


async def postpone(db: Session, attachment_id: str, now: int) -> None:
    """Put a condemned file last in line, so that one that cannot be removed keeps no other."""
    await db.run(_UPDATE, file_id=attachment_id, expires_at=now)


async def delete(db: Session, attachment_id: str) -> None:
    await db.run(_DELETE, file_id=attachment_id)
