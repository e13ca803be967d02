"""What other requests hand to a run: messages, decisions, signals and changes of state."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import bindparam, select

from ..core.encoding import from_json, to_json_text
from ..core.messages import Message
from ..core.runs import InboxItem, Signal, StateChange, StoredDecision
from . import runs
from .database import Session
from .schema import inbox

_INSERT = inbox.insert()
_OF_RUN = inbox.c.run_id == bindparam("of_run")
_READ = select(inbox.c.body).where(_OF_RUN, inbox.c.number >= bindparam("start")).order_by(inbox.c.number)
_SIGNALS = select(inbox.c.body).where(_OF_RUN, inbox.c.signal_name == bindparam("name")).order_by(inbox.c.number.desc())
_REPLACE = inbox.update().where(_OF_RUN, inbox.c.number == bindparam("of_number"))
DROP_MESSAGES = inbox.delete().where(_OF_RUN, inbox.c.is_message)
_KINDS: dict[str, type[InboxItem]] = {
    "action": StoredDecision,
    "role": Message,
    "signal": Signal,
    "changed": StateChange,
}


async def post(db: Session, run_id: str, count: int, items: Sequence[InboxItem]) -> None:
    """Add to the `count` items of a run that this transaction has locked."""
    rows = [
        {
            "run_id": run_id,
            "number": number,
            "body": to_json_text(dump(item)),
            "is_message": isinstance(item, Message),
            "signal_name": item.signal if isinstance(item, Signal) else None,
        }
        for number, item in enumerate(items, count)
    ]
    await db.run_each(_INSERT, rows)
    await db.run(runs.UPDATE, run_id=run_id, mail_count=count + len(items))


async def replace(db: Session, run_id: str, number: int, item: Signal | StoredDecision) -> None:
    await db.run(_REPLACE, of_run=run_id, of_number=number, body=to_json_text(dump(item)))


def dump(item: InboxItem) -> dict[str, Any]:
    """A message keeps its private metadata."""
    private = {"backstage": item.backstage.model_dump()} if isinstance(item, Message) and item.backstage else {}
    return item.model_dump(mode="json") | private


def parse(item: dict[str, Any]) -> InboxItem:
    """Each kind has a field that no later one has."""
    for field, kind in _KINDS.items():
        if field in item:
            return kind.model_validate(item)
    raise ValueError("It is no message, decision, signal or change of state.")


async def read(db: Session, run_id: str, start: int = 0) -> list[InboxItem]:
    """A finished run's messages are in its thread, and no longer here."""
    return [parse(from_json(row.body)) for row in await db.all(_READ, of_run=run_id, start=start)]


async def signals(db: Session, run_id: str, name: str) -> list[Signal]:
    """Those of that name, newest first."""
    return [Signal.model_validate(from_json(row.body)) for row in await db.all(_SIGNALS, of_run=run_id, name=name)]
