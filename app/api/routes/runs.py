"""Starting runs, following them, and steering their course."""

from typing import Annotated, Any

from fastapi import Header, Query, Response

from ...core.errors import Conflict, TooMany
from ...core.log import position_of
from ...core.messages import Message
from ...core.pages import Page
from ...core.results import AgentResult
from ...core.runs import Run
from ...service import runs
from ...service.admission import RunRequest
from ...service.agents import choose_agent
from ..bodies import Continuation, NewRun, RunDelivery
from ..deps import OPENS_BY_LINK, Caller, Cursor, Key, Limit, Me, guarded_router, respond
from ..openapi import described_headers, event_content
from ..problems import documented
from ..sse import event_stream, run_frames

router = guarded_router("runs")

_EVENTS: dict[str, Any] = {"content": event_content("ExecutionEvent")}
_RUN_HEADERS: dict[str, Any] = {"headers": described_headers("X-Run-Id", "Location")}
_ANSWERS: dict[int | str, dict[str, Any]] = {
    200: {"model": AgentResult, "description": "The events; with `stream: false`, the result."}
    | _EVENTS
    | _RUN_HEADERS,
    202: {"model": Run, "description": "With `background: true`."} | _RUN_HEADERS,
    **documented(Conflict, TooMany),
}


async def _deliver(me: Caller, body: RunDelivery, run: Run, cursor: int = 0) -> Response:
    headers = {"X-Run-Id": run.id, "Location": me.links.path(f"/runs/{run.id}")}
    if body.background:
        return respond(me.links.run(run), 202, headers)
    if body.stream:
        batches = me.runtime.feed.follow(run.id, cursor)
        return event_stream(run_frames(batches, me.links, opening=cursor > 0 or run.status == "queued"), headers)
    await me.runtime.runs.wait(run.id)
    return respond(me.links.result(await me.runtime.runs.result(me.owner, run.id)), headers=headers)


@router.post("/threads/{thread_id}/runs", responses=_ANSWERS)
async def create_run(thread_id: str, body: NewRun, me: Me, key: Key = None) -> Response:
    """Runs an agent on the thread. Closing the connection never stops the run."""
    request = RunRequest(
        agent=await choose_agent(me.runtime, me.principal, body.agent),
        thread_id=thread_id,
        message=await body.build_message(me),
        input=body.input,
        create_thread=body.create_thread,
        on_conflict=body.on_conflict,
        replace_from=body.replace_from,
        options=body.options(),
        metadata=body.metadata,
        streamed=body.stream and not body.background,
        key=me.key(key, body),
    )
    return await _deliver(me, body, await me.runtime.runs.start(me.principal, request))


@router.get("/threads/{thread_id}/runs")
async def list_runs(
    thread_id: str, me: Me, limit: Limit = 50, cursor: Cursor = None, members: bool = False
) -> Page[Run]:
    """Newest first. `members=true` adds the runs of members."""
    page = await me.runtime.runs.newest(me.owner, thread_id, limit, cursor, members)
    page.data = list(map(me.links.run, page.data))
    return page


@router.get("/runs/{run_id}")
async def get_run(run_id: str, me: Me) -> Run:
    return me.links.run((await me.runtime.runs.get(me.owner, run_id)).run)


@router.get("/runs/{run_id}/result", response_model=AgentResult)
async def get_result(run_id: str, me: Me, wait: bool = False) -> Response:
    """The result so far. `wait=true` waits for the run's end or pause."""
    if wait:
        await me.runtime.runs.wait((await me.runtime.runs.get(me.owner, run_id)).root_id)
    return respond(me.links.result(await me.runtime.runs.result(me.owner, run_id)))


@router.get("/runs/{run_id}/messages", response_model=Page[Message])
async def list_run_messages(run_id: str, me: Me, limit: Limit = 50, cursor: Cursor = None) -> Response:
    """One run's own messages. This is where a member's transcript is read."""
    page = await me.runtime.runs.messages(me.owner, run_id, limit, cursor)
    page.data = me.links.messages(page.data)
    return respond(page)


@router.get(
    "/runs/{run_id}/events",
    response_class=Response,
    responses={
        200: {"description": "The events.", "headers": described_headers("X-Run-Id"), **_EVENTS},
        204: {"description": "The run is paused or over, and nothing is left."},
    },
    openapi_extra=OPENS_BY_LINK,
)
async def stream_events(
    run_id: str,
    me: Me,
    last_event_id: Annotated[str | None, Header(alias="Last-Event-ID")] = None,
    after: Annotated[str | None, Query(description="An event's id. `Last-Event-ID` comes first.")] = None,
) -> Response:
    """Every event after the given one, until the run pauses or ends. For a member's run, its root's events."""
    root_id = (await me.runtime.runs.get(me.owner, run_id)).root_id
    cursor = position_of(seen) if (seen := last_event_id or after) else 0
    last, at_rest = await me.runtime.feed.head(root_id)
    if at_rest and last <= cursor:
        return Response(status_code=204)
    frames = run_frames(me.runtime.feed.follow(root_id, cursor), me.links, opening=last <= cursor)
    return event_stream(frames, {"X-Run-Id": root_id})


@router.post("/runs/{run_id}/cancel")
async def cancel_run(run_id: str, me: Me) -> Run:
    """Stops the run and its members. Safe to repeat."""
    return me.links.run(await me.runtime.runs.cancel(me.owner, run_id))


@router.post("/runs/{run_id}/continue", responses=_ANSWERS)
async def continue_run(run_id: str, me: Me, body: Continuation | None = None, key: Key = None) -> Response:
    """Resumes a paused run. Deciding only some calls leaves it paused for the others."""
    body = body or Continuation()
    request = runs.Continuation(body.decisions, await body.build_message(me), me.is_trusted, me.key(key, body))
    run, cursor = await me.runtime.runs.resume(me.principal, run_id, request)
    return await _deliver(me, body, run, cursor)
