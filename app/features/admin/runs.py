"""Finding anyone's runs."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cache

from sqlalchemy import ClauseElement, ColumnElement, bindparam, case, literal_column, select

from ...core.errors import NotFound
from ...core.identity import Principal
from ...core.runs import UNFINISHED
from ...store.database import Row, Session
from ...store.messages import how_many_fit
from ...store.runs import BY_ID, IS_ROOT, RUN_SIZE, SELECT, StoredRun, has_status, load
from ...store.schema import runs
from ...store.sql import one_of

log = logging.getLogger("treadle.audit")
log.setLevel(logging.INFO)  # these lines are wanted at any log level

Condition = ColumnElement[bool]

ROOTS_ONLY: Condition = case((IS_ROOT, runs.c.id)).is_not(None)
"""PostgreSQL takes a plain `IS_ROOT` to be rarely true, and would then read every match to find the newest few."""

# Most runs are completed, so the newest are found soonest by id. Put like this, no index of statuses can be chosen.
_IS_COMPLETED = ~has_status(*UNFINISHED, "failed", "cancelled")
# A partial index is used only by a query that spells out its condition.
_IS_NOT_COMPLETED = runs.c.status != literal_column("'completed'")
_IS_USERS = runs.c.kind != "system"
_OF_USERS = SELECT.where(_IS_USERS)
_GET = _OF_USERS.where(BY_ID)
_MEMBERS = _OF_USERS.where(runs.c.thread_uid == bindparam("uid"), runs.c.root_id == bindparam("root"), ~IS_ROOT)
_MEMBERS = _MEMBERS.order_by(runs.c.id)


def audit(operator: Principal, action: str, **fields: object) -> None:
    who = {"operator": operator.id, "operator_tenant": operator.tenant}
    log.info("An operator %s", action, extra={"fields": who | fields})


async def overseen_run(
    db: Session, run_id: str, operator: Principal, oversees: Callable[[str], bool], action: str
) -> StoredRun:
    """Any run that the operator may see, hidden or not. If it is someone else's, `action` is logged."""
    row = await db.first(_GET, run_id=run_id)
    if not (row and oversees(row.owner)):
        raise NotFound.of("run", run_id)
    run = (stored := load(row)).run
    if stored.owner != operator.owner:
        audit(operator, action, run_id=run.id, thread_id=run.thread_id, user_id=run.user_id, tenant=run.tenant)
    return stored


@cache
def _newest(columns: tuple[str, ...], conditions: tuple[Condition, ...]) -> ClauseElement:
    query = select(runs.c.id, RUN_SIZE).where(
        _IS_USERS, *conditions, *(runs.c[name] == bindparam(name) for name in columns)
    )
    query = query.where(runs.c.id >= bindparam("first"), runs.c.id < bindparam("before"))
    return query.order_by(runs.c.id.desc()).limit(bindparam("limit"))


async def newest(
    db: Session, filters: Mapping[str, object], first: str, before: str, limit: int, *conditions: Condition
) -> list[Row]:
    """The `id` and `size` of each, among the ids from `first` up to `before`, and of one more if there is one.

    `filters` are columns, and one that is `None` is left out.
    """
    given = {name: value for name, value in filters.items() if value is not None}
    if given.get("status") == "completed":
        del given["status"]
        conditions += (_IS_COMPLETED,)
    elif "status" in given:
        conditions += (_IS_NOT_COMPLETED,)
    query = _newest(tuple(given), conditions)
    return await db.all(query, first=first, before=before, limit=limit + 1, **given)


def _by_ids(dialect: str) -> ClauseElement:
    return SELECT.where(one_of(dialect, runs.c.id, "ids")).order_by(runs.c.id.desc())


async def page_of(db: Session, found: Sequence[Row], limit: int) -> tuple[list[StoredRun], str | None]:
    """As many of what `newest` found as fit a page, and the cursor for the rest."""
    ids = [row.id for row in found[: how_many_fit(row.size for row in found[:limit])]]
    rows = await db.all(_by_ids, ids=ids) if ids else []
    return list(map(load, rows)), ids[-1] if len(found) > len(ids) else None


async def members_of(db: Session, stored: StoredRun) -> list[StoredRun]:
    return [load(row) for row in await db.all(_MEMBERS, uid=stored.thread_uid, root=stored.root_id)]
