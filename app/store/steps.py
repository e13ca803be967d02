"""What a run has recorded by name, so that it can go over its work again without doing it again."""

from typing import Any

from sqlalchemy import bindparam, select

from ..core.encoding import from_json
from ..core.records import JsonObject
from .database import Session
from .schema import steps
from .sql import upsert

PUT = upsert(steps, replace=["body"])
_ALL = select(steps.c.name, steps.c.body).where(steps.c.run_id == bindparam("run_id"))
_ONE = _ALL.where(steps.c.name == bindparam("name"))


def columns(run_id: str, name: str, body: str) -> dict[str, Any]:
    return {"run_id": run_id, "name": name, "body": body}


async def read(db: Session, run_id: str) -> dict[str, JsonObject]:
    return {row.name: from_json(row.body) for row in await db.all(_ALL, run_id=run_id)}


async def find(db: Session, run_id: str, name: str) -> JsonObject | None:
    row = await db.first(_ONE, run_id=run_id, name=name)
    return from_json(row.body) if row else None
