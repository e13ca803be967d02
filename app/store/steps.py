"""What a run has recorded by name, so that it can go over its work again without doing it again."""

from typing import Any

from sqlalchemy import bindparam, select

from ..core.encoding import from_json
from ..core.records import JsonObject
from .database import Session
from .schema import runs, steps
from .sql import upsert

PUT = upsert(steps, replace=["body"])
_ALL = select(steps.c.name, steps.c.body).where(steps.c.run_id == bindparam("run_id"))
_ONE = _ALL.where(steps.c.name == bindparam("name"))
_NAMED = (
    select(steps.c.run_id, steps.c.body)
    .join_from(runs, steps, (steps.c.run_id == runs.c.id) & (steps.c.name == bindparam("name")))
    .where(runs.c.thread_uid == bindparam("thread_uid"), runs.c.root_id == bindparam("root_id"))
)


def columns(run_id: str, name: str, body: str) -> dict[str, Any]:
    return {"run_id": run_id, "name": name, "body": body}


async def read(db: Session, run_id: str) -> dict[str, JsonObject]:
    return {row.name: from_json(row.body) for row in await db.all(_ALL, run_id=run_id)}


async def find(db: Session, run_id: str, name: str) -> JsonObject | None:
    row = await db.first(_ONE, run_id=run_id, name=name)
    return from_json(row.body) if row else None


async def named(db: Session, thread_uid: str, root_id: str, name: str) -> dict[str, JsonObject]:
    """The steps of that name in a root run and its children, by run."""
    rows = await db.all(_NAMED, thread_uid=thread_uid, root_id=root_id, name=name)
    return {row.run_id: from_json(row.body) for row in rows}
