"""A2A's methods, for one caller and one agent."""

import logging
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers import RequestHandler
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.utils import constants, errors
from a2a.utils.proto_utils import validate_proto_required_fields
from a2a.utils.task import validate_history_length, validate_page_size
from fastapi import Request, Response
from pydantic import ValidationError
from sse_starlette import EventSourceResponse

from ....agent.runnable import Runnable
from ....core.errors import InvalidRequest, TreadleError
from ....core.pages import read_cursor
from ....core.records import is_name
from ....core.runs import FINISHED, Run
from ....core.schemas import describe, problems_in
from ....store import agent_runs, threads
from ....store.runs import StoredRun
from ...deps import Caller
from ...sse import event_stream
from .. import calling
from ..rpc import read_message, unreadable
from .messages import SentMessage
from .tasks import STATES, opening_task, task_of
from .updates import Updates

log = logging.getLogger("treadle")

_ERRORS: dict[str, type[errors.A2AError]] = {
    "run_not_found": errors.TaskNotFoundError,
    "run_not_paused": errors.UnsupportedOperationError,
    "unsupported_by_model": errors.ContentTypeNotSupportedError,
}


class _Parsed(Request):
    """Gives the SDK the body that has been read within our limits."""

    message: Any

    async def json(self) -> Any:
        return self.message


async def respond(me: Caller, agent: Runnable) -> Response:
    request = _Parsed(me.request.scope)
    try:
        request.message = await read_message(me.request)
    except InvalidRequest as error:
        return unreadable(error, 200)
    handler = Handler(me, agent)
    response = await JsonRpcDispatcher(handler).handle_requests(request)
    if isinstance(response, EventSourceResponse):  # ours drops a client that has stopped reading
        return event_stream(_frames(response.body_iterator), {"X-Run-Id": handler.run_id})
    return response


async def _frames(items: Any) -> AsyncIterator[bytes]:
    async for item in items:
        yield b"event: error\n" * ("event" in item) + b"data: %b\n\n" % item["data"].encode()


def _history_length(params: Any) -> int | None:
    validate_history_length(params)
    return params.history_length if params.HasField("history_length") else None


class Handler(RequestHandler):
    def __init__(self, me: Caller, agent: Runnable) -> None:
        self._me, self._agent, self._runs = me, agent, me.runtime.runs
        self.run_id = ""  # the last that was looked at

    @contextmanager
    def _serving(self, params: Any) -> Iterator[None]:
        """Checks what every request has, and gives errors A2A's form."""
        try:
            validate_proto_required_fields(params)
            if params.tenant not in ("", self._me.principal.tenant):
                raise InvalidRequest("tenant: your credentials decide that. Leave it out.")
            yield
        except ValidationError as error:
            raise errors.InvalidParamsError(describe(problems_in(error))) from None
        except TreadleError as error:
            is_theirs = error.status < 500 and error.status != 429
            kind = _ERRORS.get(error.code, errors.InvalidParamsError if is_theirs else errors.InternalError)
            raise kind(error.detail, {"code": error.code}) from None
        except errors.A2AError:
            raise
        except Exception as error:  # whose text the SDK would send to the client
            log.exception("An A2A request failed.")
            raise errors.InternalError(f"The request failed with {type(error).__name__}.") from None

    async def _find(self, run_id: str) -> StoredRun:
        self.run_id = run_id
        return await calling.turn_of(self._me, self._agent.name, run_id)

    async def _deliver(self, params: types.SendMessageRequest, *, streamed: bool) -> tuple[Run, int]:
        if params.configuration.HasField("task_push_notification_config"):
            raise errors.PushNotificationNotSupportedError
        return await SentMessage(self._me, self._agent, params).deliver(streamed=streamed)

    async def on_message_send(self, params: types.SendMessageRequest, context: ServerCallContext) -> types.Task:
        with self._serving(params):
            length = _history_length(params.configuration)
            run, _ = await self._deliver(params, streamed=False)
            if not params.configuration.return_immediately:
                await self._runs.wait(run.id)
            return await task_of(self._me, await self._find(run.id), length)

    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with self._serving(params):
            validate_history_length(params.configuration)
            run, cursor = await self._deliver(params, streamed=True)
            self.run_id = run.id
            yield opening_task(run)
            async for update in Updates(self._me, run).after(cursor):
                yield update

    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with self._serving(params):
            await self._find(params.id)
            # From the last whole event, so that a message which is being written comes from its start.
            cursor = max((entry.position for entry in await self._runs.lasting_events(params.id)), default=0)
            stored = await self._find(params.id)
            if stored.run.status in FINISHED:
                raise errors.UnsupportedOperationError(f"The task is {stored.run.status}. Use GetTask.")
            yield await task_of(self._me, stored, None)
            if stored.run.status == "paused":
                await calling.until_continued(self._me, params.id, cursor)
            async for update in Updates(self._me, stored.run).after(cursor):
                yield update

    async def on_get_task(self, params: types.GetTaskRequest, context: ServerCallContext) -> types.Task:
        with self._serving(params):
            return await task_of(self._me, await self._find(params.id), _history_length(params))

    async def on_cancel_task(self, params: types.CancelTaskRequest, context: ServerCallContext) -> types.Task:
        with self._serving(params):
            if (status := (await self._find(params.id)).run.status) in FINISHED:
                raise errors.TaskNotCancelableError(f"The task is {status} already.")
            await self._runs.cancel(self._me.owner, params.id)
            return await task_of(self._me, await self._find(params.id), None)

    async def on_list_tasks(
        self, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.ListTasksResponse:
        with self._serving(params):
            me, length = self._me, _history_length(params) or 0
            size = params.page_size if params.HasField("page_size") else constants.DEFAULT_LIST_TASKS_PAGE_SIZE
            validate_page_size(size)
            try:
                last = read_cursor(params.page_token, r"([0-9]{1,18})-(\w{1,40})")
            except InvalidRequest:
                raise InvalidRequest("pageToken: send the last page's nextPageToken, unchanged.") from None
            found, total = list[StoredRun](), 0
            statuses = [status for status, state in STATES.items() if params.status in (0, state)]
            async with me.runtime.database.read() as db:
                thread = await threads.find(db, me.owner, params.context_id) if is_name(params.context_id) else None
                if statuses and (thread or not params.context_id):
                    uid, since = thread.uid if thread else None, params.status_timestamp_after.ToMicroseconds()
                    which = agent_runs.Filter(me.owner, self._agent.name, tuple(statuses), uid, since)
                    found = await agent_runs.latest(db, which, size + 1, (int(last[1]), last[2]) if last else None)
                    total = await agent_runs.count(db, which)
            page = found[:size]
            return types.ListTasksResponse(
                tasks=[await task_of(me, each, length, artifacts=params.include_artifacts) for each in page],
                next_page_token=f"{page[-1].updated_at}-{page[-1].run.id}" if found[size:] else "",
                page_size=size,
                total_size=total,
            )

    async def on_get_extended_agent_card(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError("There is no extended card.")

    async def _refuse_push(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = on_get_task_push_notification_config = _refuse_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _refuse_push
