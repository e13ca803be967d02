"""The order in which runs get a slot."""

from collections import Counter
from collections.abc import Iterable, Sequence

from ..core.identity import tenant_of
from ..store.database import Row


def in_turn(rows: Sequence[Row], running_for: Iterable[str]) -> list[Row]:
    """Turns before tasks, since a person waits for those. Tenants take turns, and within each its users do.

    `rows` are oldest first, and `running_for` has the owner of each run that already has a slot.
    """
    users = Counter(running_for)
    tenants = Counter(tenant_of(owner) or owner for owner in users.elements())

    def by_rank(rows: Sequence[Row], counts: Counter[str], of_tenant: bool) -> list[Row]:
        ranked = []
        for row in rows:
            counts[key := (of_tenant and tenant_of(row.owner)) or row.owner] += 1
            ranked.append((counts[key], row))
        return [row for _, row in sorted(ranked, key=lambda pair: pair[0])]

    groups = [row for row in rows if row.kind == "turn"], [row for row in rows if row.kind != "turn"]
    return [row for group in groups for row in by_rank(by_rank(group, users, False), tenants, True)]
