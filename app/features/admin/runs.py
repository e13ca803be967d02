"""Finding anyone's runs."""

import logging
from collections.abc import Callable, Mapping
from functools import cache

from sqlalchemy import ClauseElement, bindparam, literal_column

from ...core.errors import NotFound
from ...core.identity import Principal
from ...store.database import Session
from ...store.runs import BY_ID, IS_ROOT, SELECT, StoredRun, load
from ...store.schema import runs

log = logging.getLogger("treadle.audit")
log.setLevel(logging.INFO)  # these lines are wanted at any log level

_OF_USERS = SELECT.where(runs.c.kind != "system")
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
def _newest(columns: tuple[str, ...], members: bool, by_status_index: bool) -> ClauseElement:
    query = _OF_USERS.where(*(runs.c[name] == bindparam(name) for name in columns))
    query = query.where(runs.c.id >= bindparam("first"), runs.c.id < bindparam("before"))
    if by_status_index:  # a partial index is used only by a query that spells out its condition
        query = query.where(runs.c.status != literal_column("'completed'"))
    return (query if members else query.where(IS_ROOT)).order_by(runs.c.id.desc()).limit(bindparam("limit"))


async def newest(
    db: Session, filters: Mapping[str, object], first: str, before: str, limit: int, *, members: bool = False
) -> list[StoredRun]:
    """Among the ids from `first` up to `before`. `filters` are columns, and one that is `None` is left out."""
    given = {name: value for name, value in filters.items() if value is not None}
    query = _newest(tuple(given), members, given.get("status", "completed") != "completed")
    return [load(row) for row in await db.all(query, first=first, before=before, limit=limit, **given)]


async def members_of(db: Session, stored: StoredRun) -> list[StoredRun]:
    return [load(row) for row in await db.all(_MEMBERS, uid=stored.thread_uid, root=stored.root_id)]
