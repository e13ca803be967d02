"""What was spent, by tenant, user, agent, model or day."""

import asyncio
import csv
import io
from collections.abc import Mapping, Sequence
from datetime import date
from functools import cache
from typing import Literal

from pydantic import Field
from sqlalchemy import ClauseElement, bindparam, select

from ...core.identity import tenant_of, user_of
from ...core.messages import USD_DIGITS
from ...core.records import JsonObject, Record
from ...store.database import Session
from ...store.schema import usage
from ...store.usage import SUMS, Totals, totals

Group = Literal["tenant", "user", "agent", "model", "day"]

ROWS_AT_ONCE = 500
_UNGROUPED = dict.fromkeys(("tenant", "user_id", "agent", "model", "day"))


class UsageGroup(Totals):
    """Of `tenant`, `user_id`, `agent`, `model` and `day`, those that it is not grouped by are null."""

    tenant: str | None = None
    user_id: str | None = None
    agent: str | None = None
    model: str | None = None
    day: date | None = None


class UsageReport(Record):
    since: date
    until: date = Field(description="The last day that is included.")
    data: list[UsageGroup]
    total: Totals


@cache
def _query(groups: tuple[Group, ...], filters: tuple[str, ...]) -> ClauseElement:
    keys = [usage.c["owner" if group == "user" else group] for group in groups]
    return (
        select(*keys, *SUMS)
        .where(usage.c.day.between(bindparam("since"), bindparam("until")))
        .where(*(usage.c[name] == bindparam(name) for name in filters))
        .group_by(*keys)
    )


async def report(
    db: Session, groups: Sequence[Group], since: date, until: date, filters: Mapping[str, str | None]
) -> JsonObject:
    """A `UsageReport` as plain data, which is much quicker for thousands of users. `filters` are columns."""
    given = {name: value for name, value in filters.items() if value is not None}
    query = _query(tuple(groups), tuple(given))
    rows = await db.all(query, since=since.isoformat(), until=until.isoformat(), **given)
    data: list[JsonObject] = []
    for row in sorted(rows):
        data.append(fields := totals(row) | _UNGROUPED)
        for group, key in zip(groups, row, strict=False):
            if group == "user":
                fields["tenant"], fields["user_id"] = tenant_of(key), user_of(key)
            else:
                fields[group] = key or None
        if len(data) % ROWS_AT_ONCE == 0:
            await asyncio.sleep(0)  # so that streams go on
    return {"since": since, "until": until, "data": data, "total": _total(data)}


def _total(parts: Sequence[JsonObject]) -> JsonObject:
    costs = [part["cost_usd"] for part in parts if part["cost_usd"] is not None]
    counts = {name: sum([part[name] for part in parts]) for name in Totals.model_fields if name != "cost_usd"}
    return counts | {"cost_usd": round(sum(costs), USD_DIGITS) if costs else None}


def as_csv(found: JsonObject, groups: Sequence[Group]) -> bytes:
    """With a BOM, without which Excel would not read it as UTF-8."""
    keys = [name for group in groups for name in (("tenant", "user_id") if group == "user" else (group,))]
    columns = [*dict.fromkeys(keys), *Totals.model_fields]
    writer = csv.writer(out := io.StringIO())
    writer.writerows([columns, *([_cell(row[name]) for name in columns] for row in found["data"])])
    return out.getvalue().encode("utf-8-sig")


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.12f}".rstrip("0").rstrip(".")
    # A spreadsheet would run a name that begins like a formula.
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@＝＋－＠")) else value
