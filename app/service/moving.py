"""Moving a user, with all that is theirs, into a tenant."""

from ..core.errors import Conflict
from ..core.identity import user_of
from ..store import owners, threads, usage
from .runtime import Runtime


async def move_user(runtime: Runtime, old: str, new: str) -> int:
    """In one transaction, so a user is never half moved. Returns how many threads they had."""
    async with runtime.database.transaction() as db:
        await usage.lock_owner(db, old)
        found = [await threads.find(db, old, each, lock=True) for each in await owners.thread_ids(db, old)]
        if await owners.lock_runs(db, old):
            raise Conflict(f"User {user_of(old)!r} has a run under way. Let it end, or stop the service.")
        if clash := await owners.find_clash(db, old, new):
            raise Conflict(f"User {user_of(old)!r} has {clash}, and so has their namesake in that tenant. Delete one.")
        await owners.move(db, old, new)
        for stored in filter(None, found):
            stored.owner = new
            await threads.update(db, stored, retag=True)  # its tags are digests that hold the owner
        for feature in runtime.features:
            await feature.on_move(db, old, new)
    return len(found)
