"""One call of a tool: it starts or finds a run, and stays with it until there is something to return."""

import asyncio
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any

import anyio
import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from pydantic import ValidationError

from ....agent.runnable import Runnable
from ....core.errors import TreadleError
from ....core.runs import FINISHED, Run
from ....core.schemas import describe, problems_in
from ....store.runs import StoredRun
from ...deps import Caller
from .. import calling
from ..pauses import prompt_for
from . import forms, tools
from .session import McpSession, shows_forms

PATIENCE_SECONDS = 15  # a run that has waited through this much silence is left to it, before clients time out

Result = types.CallToolResult | types.InputRequiredResult


@dataclass
class McpCall:
    me: Caller
    agent: Runnable
    ctx: ServerRequestContext[Any]
    session: McpSession
    key: str | None
    _cursor: int = 0
    _reports: int = 0

    @property
    def _has_session(self) -> bool:
        return self.ctx.protocol_version in HANDSHAKE_PROTOCOL_VERSIONS

    async def answer(self, params: types.CallToolRequestParams) -> Result:
        try:
            # Were this cut short, a run could start that the cancel below does not know of.
            with anyio.CancelScope(shield=True):
                run = await self._find_run(params)
            try:
                return await self._see_through(run)
            except asyncio.CancelledError:
                # Closing the stream is how a client without a session cancels.
                if not (self._has_session or self.me.runtime.feed.closed):
                    with anyio.CancelScope(shield=True), suppress(TreadleError):
                        await self.me.runtime.runs.cancel(self.me.owner, run.id)
                raise
        except ValidationError as error:
            return tools.failure(describe(problems_in(error)))
        except TreadleError as error:
            return tools.failure(f"{error.detail} ({error.code})")

    async def _find_run(self, params: types.CallToolRequestParams) -> Run:
        me, arguments = self.me, params.arguments or {}
        if run_id := params.request_state or tools.where_in(arguments).run_id:
            stored = await calling.turn_of(me, self.agent.name, run_id)
            run, (self._cursor, _) = stored.run, await me.runtime.feed.head(run_id)
            if answers := params.input_responses:
                await forms.apply(me, stored, {name: each.model_dump() for name, each in answers.items()})
        else:
            request = await tools.request_for(me, self.agent, arguments)
            request.key = me.key(self.key, params.model_copy(update={"meta": None}))
            request.also_store = self.session.remember if self.session.id else None
            run = await calling.start(me, request, joins_same=not self.key)
        if self.session.id and self.session.remembered != run.id:
            async with me.runtime.database.transaction() as db:
                await self.session.remember(db, run)
        return run

    async def _see_through(self, run: Run) -> Result:
        me = self.me
        if self._has_session:
            await self.session.make_resumable(run)
        await self._report(f"Run {run.id}")
        while True:
            is_quiet = await self._follow(run.id)
            stored = await me.runtime.runs.get(me.owner, run.id)
            if (run := stored.run).status in FINISHED:
                return await self._ending(stored)
            if me.runtime.feed.closed:
                return _unfinished(run, "This server is restarting, and the run goes on.")
            if run.status == "paused":
                if result := await self._ask(stored):
                    return result
            elif is_quiet and run.status != "running":
                return _unfinished(run, f"{calling.waiting_for(run)}.")

    async def _follow(self, run_id: str) -> bool:
        """Until the run pauses or ends, or for a while. Returns whether that while passed with no event."""
        start, is_wanted = self._cursor, "progress_token" in (self.ctx.meta or {})
        with anyio.move_on_after(PATIENCE_SECONDS) as patience:
            async with aclosing(self.me.runtime.feed.follow(run_id, start)) as batches:
                async for entries in batches:
                    self._cursor = entries[-1].position
                    for entry in entries if is_wanted else ():
                        if entry.type in calling.NEWS:
                            await self._report(calling.news_in(entry.event().data))
        if patience.cancelled_caught:
            await self._report("Still working")  # on which clients start their timeout again
        return patience.cancelled_caught and self._cursor == start

    async def _report(self, news: str) -> None:
        self._reports += 1
        await self.ctx.session.report_progress(self._reports, None, news)

    async def _ask(self, stored: StoredRun) -> Result | None:
        """`None` once the run has gone on."""
        run, able = stored.run, self.ctx.session.client_capabilities
        can_ask = (
            self.session.shows_forms if self._has_session else shows_forms(able and able.model_dump(exclude_none=True))
        )
        if not (can_ask and (asked := forms.forms_for(stored, self._cursor))):
            assert run.pause
            what = " ".join(map(prompt_for, stored.undecided)) or run.pause.reason
            how = f"A person must answer that in Treadle's console, or with POST /runs/{run.id}/continue."
            return _unfinished(run, f"The run is paused: {what} {how}")
        if not self._has_session:
            requests = {
                name: types.ElicitRequest(params=types.ElicitRequestFormParams.model_validate(form))
                for name, form in asked.items()
            }
            return types.InputRequiredResult(input_requests=dict(requests), request_state=run.id)
        name, form = next(iter(asked.items()))  # the run pauses again for the others
        await self.session.elicit(forms.request_id(run.id, name), form)
        await calling.until_continued(self.me, run.id, self._cursor)
        return None

    async def _ending(self, stored: StoredRun) -> Result:
        if (run := stored.run).error:
            return tools.failure(f"{run.error.message} ({run.error.code})", run)
        if run.status == "cancelled":
            return tools.failure("The run was cancelled.", run)
        return await tools.result_of(self.me, self.agent, await calling.Outcome.of(self.me, stored))


def _unfinished(run: Run, why: str) -> Result:
    """As an error, since there is no answer yet, and nothing that would fit an output schema."""
    return tools.failure(f'{why} For its result, call this tool again later with run_id "{run.id}" added.', run)
