"""Messages and decisions that other requests hand to a run."""

from collections.abc import Sequence

from sqlalchemy import bindparam, select

from ..core.encoding import from_json
from ..core.messages import Message
from ..core.runs import Decision, Mail
from . import runs
from .database import Session
from .schema import mail

_INSERT = mail.insert()
_READ = (
    select(mail.c.body)
    .where(mail.c.run_id == bindparam("run_id"), mail.c.number >= bindparam("start"))
    .order_by(mail.c.number)
)


async def post(db: Session, run_id: str, count: int, items: Sequence[Mail]) -> None:
    """Add to the `count` items of a run that this transaction has locked."""
    rows = [{"run_id": run_id, "number": n, "body": item.model_dump_json()} for n, item in enumerate(items, count)]
    await db.run_each(_INSERT, rows)
    await db.run(runs.UPDATE, run_id=run_id, mail_count=count + len(items))


async def read(db: Session, run_id: str, start: int = 0) -> list[Mail]:
    items = [from_json(row.body) for row in await db.all(_READ, run_id=run_id, start=start)]
    return [Message(**item) if "role" in item else Decision(**item) for item in items]
