"""`treadle move-to-tenant`."""

import asyncio
from typing import Annotated

import typer

from ..core.errors import Conflict, InvalidRequest
from ..core.identity import Principal, user_of
from ..features import FEATURES
from ..service.moving import move_user
from ..service.runtime import Runtime, Setup
from ..settings import Settings
from ..store import owners
from .data import opened, require_database
from .output import count, say


def move_to_tenant(
    tenant: Annotated[str, typer.Argument(help="The tenant to move them into.")],
    user: Annotated[list[str] | None, typer.Option(help="A user to move. May be repeated.")] = None,
    everyone: Annotated[bool, typer.Option("--all", help="Move every user.")] = False,
    from_tenant: Annotated[str | None, typer.Option(help="The tenant that they are in now. By default, none.")] = None,
) -> None:
    """Move users, with all their data, into a tenant. It is safe to repeat."""
    if bool(user) == everyone:
        raise InvalidRequest("Name the users with --user, or move all of them with --all.")
    if Principal(None, tenant) == Principal(None, from_tenant):
        raise InvalidRequest(f"They are in tenant {tenant!r} already.")
    require_database(settings := Settings())
    if left := asyncio.run(_move(settings, user, from_tenant, tenant)):
        raise Conflict(f"{count(left, 'user')} could not be moved. Mend that, and run this again.")


async def _move(settings: Settings, named: list[str] | None, source: str | None, target: str) -> int:
    """Returns how many are left where they were."""
    async with opened(settings) as database:
        runtime = Runtime(settings, database, Setup(features=FEATURES), link_secret="")  # it is never started
        async with database.read() as db:
            known = {user_id for owner in await owners.of_tenant(db, source) if (user_id := user_of(owner))}
        moved = threads = left = 0
        for user_id in dict.fromkeys(named or sorted(known)):
            if user_id not in known:
                say(f"User {user_id!r} has nothing to move.")
                continue
            try:
                threads += await move_user(runtime, Principal(user_id, source).owner, Principal(user_id, target).owner)
                moved += 1
            except (Conflict, InvalidRequest) as error:
                say(error.detail)
                left += 1
        say(f"Moved {count(moved, 'user')}, with {count(threads, 'thread')}, into tenant {target!r}.")
        return left
