"""Streamable HTTP, through the SDK. Each request has a transport of its own, so any replica can take any."""

from functools import cache
from importlib.metadata import version
from typing import Any

import mcp_types as types
from fastapi import Response
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError
from starlette.types import Message, Receive, Scope, Send

from ....core.encoding import to_json
from ....core.errors import InvalidRequest, NotFound
from ....service.agents import choose_agent, visible_agents
from ...deps import Caller
from ..rpc import read_message, unreadable
from ..sent import as_object
from . import forms
from .call import McpCall
from .session import McpSession, call_to_resume
from .tools import tool_of

_EXCHANGE = "treadle.mcp"
_AS_A_POST = [(b"accept", b"application/json, text/event-stream"), (b"content-type", b"application/json")]


async def respond(me: Caller, key: str | None) -> Response:
    if me.request.method == "GET":
        if event_id := me.request.headers.get("last-event-id"):
            return _Exchange(me, call_to_resume(event_id), None)
        return Response(status_code=405, headers={"Allow": "POST"})  # nothing is sent outside a call
    try:
        return _Exchange(me, await read_message(me.request), key)
    except InvalidRequest as error:
        return unreadable(error, 400)


class _Exchange(Response):
    """One message from the client, and all that is sent back."""

    def __init__(self, me: Caller, message: Any, key: str | None) -> None:
        super().__init__()
        self.me, self.key, self._message = me, key, message

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        message, unread = as_object(self._message), [to_json(self._message)]
        self.session = McpSession(self.me, message, send)
        if message.get("method") == "notifications/cancelled" and self.session.id:
            await self.session.cancel(as_object(message.get("params")).get("requestId"))
        elif "method" not in message and isinstance(message.get("id"), str):
            await forms.apply_response(self.me, message["id"], as_object(message.get("result")))

        async def replay() -> Message:
            return {"type": "http.request", "body": unread.pop()} if unread else await receive()

        scope = {**scope, _EXCHANGE: self}
        if scope["method"] == "GET":
            scope |= {"method": "POST", "headers": _AS_A_POST + [h for h in scope["headers"] if h[0] != b"accept"]}
        # The body has passed our own limit on size, so the SDK is given none.
        manager = StreamableHTTPSessionManager(_server(), stateless=True, max_request_body_size=2**62)
        async with manager.run():
            await manager.handle_request(scope, replay, self.session.send)


def _exchange_of(ctx: ServerRequestContext[Any]) -> _Exchange:
    assert ctx.request
    exchange: _Exchange = ctx.request.scope[_EXCHANGE]
    return exchange


async def _list_tools(ctx: ServerRequestContext[Any], _page: object) -> types.ListToolsResult:
    me = _exchange_of(ctx).me
    return types.ListToolsResult(tools=[tool_of(agent) for agent in await visible_agents(me.runtime, me.principal)])


async def _call_tool(
    ctx: ServerRequestContext[Any], params: types.CallToolRequestParams
) -> types.CallToolResult | types.InputRequiredResult:
    exchange = _exchange_of(ctx)
    try:
        agent = await choose_agent(exchange.me.runtime, exchange.me.principal, params.name)
    except NotFound as error:
        raise MCPError(types.INVALID_PARAMS, f"name: {error.detail}") from None
    return await McpCall(exchange.me, agent, ctx, exchange.session, exchange.key).answer(params)


@cache
def _server() -> Server[Any]:
    return Server(
        "treadle",
        version=version("treadle"),
        on_list_tools=_list_tools,
        on_call_tool=_call_tool,
        get_tool_input_schema=lambda _name: None,  # or each call would list the tools, to check headers that none has
    )
