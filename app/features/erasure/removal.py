"""One pass over one owner's data."""

import secrets
from contextlib import suppress

from ...core.errors import NotFound, Unavailable
from ...core.identity import MAX_OWNER_CHARS, owner_of, tenant_of
from ...service.runtime import Runtime
from ...store import attachments, owners


async def remove_all_of(runtime: Runtime, owner: str, *, keeps_tenant: bool) -> bool:
    """Returns whether there was any job, thread or file, whose end may have left something behind."""
    async with runtime.database.transaction() as db:  # first, or a schedule could start another thread
        had_jobs = await owners.delete_runs_without_thread(db, owner)
    for feature in runtime.features:
        await feature.on_erase(owner)
    had_threads, had_files = await _remove_threads(runtime, owner), await _remove_files(runtime, owner)
    async with runtime.database.transaction() as db:
        await owners.delete_other_rows(db, owner, totals_go_to=_nobody_in(tenant_of(owner) if keeps_tenant else None))
    return had_jobs or had_threads or had_files


async def _remove_threads(runtime: Runtime, owner: str) -> bool:
    async with runtime.database.read() as db:
        thread_ids = await owners.thread_ids(db, owner)
    for thread_id in thread_ids:
        with suppress(NotFound):  # it was a version of an earlier one
            await runtime.runs.delete_thread(owner, thread_id)
    return bool(thread_ids)


async def _remove_files(runtime: Runtime, owner: str) -> bool:
    """Remove the files that no thread holds: those never sent, half written, or whose removal failed before."""
    async with runtime.database.transaction() as db:
        condemned = await attachments.condemn_all_of(db, owner)
    if not await runtime.files.remove(condemned):
        raise Unavailable("A file could not be removed.")
    return bool(condemned)


def nobody() -> str:
    """An id that nothing leads back from. It is new each time, so no real user can come to have it."""
    return f"erased_{secrets.token_hex(8)}"


def _nobody_in(tenant: str | None) -> str:
    user_id = nobody()
    return owner if len(owner := owner_of(user_id, tenant)) <= MAX_OWNER_CHARS else user_id
