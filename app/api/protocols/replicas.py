"""Whether a replica has died, and so has dropped the connections that it had."""

import asyncio
from collections.abc import Collection

from ...store import leases
from ..deps import Caller

POLL_SECONDS = 0.1


async def dead_among(me: Caller, worker_ids: Collection[str]) -> set[str]:
    """One that was killed just now still has its lease, so this waits until each lease is renewed or runs out."""
    doubtful, dead = set(worker_ids) - {me.runtime.worker.id}, set[str]()
    first: dict[str, int] = {}
    while doubtful:
        async with me.runtime.database.read() as db:
            until = {row.id: row.lease_until for row in await leases.living(db)}
        first = first or until
        dead |= doubtful - until.keys()
        if doubtful := {each for each in doubtful - dead if until[each] == first[each]}:
            await asyncio.sleep(POLL_SECONDS)
    return dead
