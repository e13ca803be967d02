"""Servers with odd listings or tokens that expire, and the sharing of connections."""

import asyncio
import itertools
from contextlib import aclosing

import pytest
from aiohttp import web
from mcp.client.oauth import BearerAuth

from tests.tools.calls import context
from treadle.tools import MCPServer, ToolRunner, close_connections

OBJECT = {"type": "object"}


class Peer:
    """An MCP server that lists whatever it is told to. A call gives back its arguments, token and session."""

    def __init__(self):
        self.tools, self.tokens, self.version = [{"name": "echo", "inputSchema": OBJECT}], None, "2025-06-18"
        self.opened, self.closed, self.calls, self.ids = [], asyncio.Queue(), 0, itertools.count()
        self.arrived, self.may_answer = asyncio.Event(), asyncio.Event()
        self.may_answer.set()

    async def handle(self, request):
        token, session = request.headers.get("Authorization"), request.headers.get("Mcp-Session-Id")
        if self.tokens is not None and token not in self.tokens:
            return web.Response(status=401, headers={"WWW-Authenticate": 'Bearer error="invalid_token"'})
        if request.method == "DELETE":
            self.closed.put_nowait(session)
            return web.Response()
        if request.method == "GET":
            return web.Response(status=405)
        message = await request.json()
        match message["method"]:
            case "initialize":
                self.opened.append(session := str(next(self.ids)))
                info = {"name": "peer", "version": "1"}
                result = {"protocolVersion": self.version, "capabilities": {"tools": {}}, "serverInfo": info}
            case "tools/list":
                result = {"tools": self.tools}
            case "tools/call":
                self.calls += 1
                self.arrived.set()
                await self.may_answer.wait()
                result = {"content": [{"type": "text", "text": f"{message['params']['arguments']} {token} {session}"}]}
            case _:
                return web.Response(status=400 if "id" in message else 202)
        reply = {"jsonrpc": "2.0", "id": message["id"], "result": result}
        return web.json_response(reply, headers={"Mcp-Session-Id": session})


@pytest.fixture
async def peer():
    peer, app = Peer(), web.Application()
    app.router.add_route("*", "/{path}", peer.handle)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    peer.url = f"http://127.0.0.1:{runner.addresses[0][1]}/mcp"
    yield peer
    await close_connections()
    await runner.cleanup()


async def call(server, name="echo", **arguments):
    tools = {each.name: each for each in await server.tools()}
    return (await ToolRunner().run(tools[name], arguments, context())).content


@pytest.mark.parametrize("version", ["2024-11-05", "2025-06-18", "2025-11-25"])
async def test_an_odd_tool_is_mended_or_left_out_alone(peer, version, caplog):
    usable = {
        "missing": {},
        "empty": {"inputSchema": {}},
        "null": {"inputSchema": None, "description": None, "annotations": None},
        "untyped": {"inputSchema": {"properties": {"a": {"type": "integer"}}, "required": None}},
        "nullable": {"inputSchema": {"type": ["object", "null"], "properties": {"a": True}}},
        "php": {"inputSchema": OBJECT | {"properties": [], "additionalProperties": True}},
        "output": {"inputSchema": OBJECT, "outputSchema": {"type": "array"}, "icons": 3},
    }
    broken = {
        "text": {"inputSchema": {"type": "string"}},
        "flag": {"inputSchema": OBJECT | {"required": True}},
        "shorthand": {"inputSchema": OBJECT | {"properties": {"a": "string"}}},
        "typo": {"inputSchema": OBJECT | {"properties": {"a": {"type": "strin"}}}},
        "hint": {"annotations": {"destructiveHint": "perhaps"}},
    }
    peer.version = version
    peer.tools = [None, {}, *({"name": name, **fields} for name, fields in (broken | usable).items())]
    server = MCPServer(peer.url)
    assert [each.name for each in await server.tools()] == list(usable)
    for name in usable:
        assert (await call(server, name, a=1)).startswith("{'a': 1}")
    assert all(repr(name) in caplog.text for name in broken)


async def test_arguments_with_one_meaning_are_sent_as_the_schema_wants_them(peer):
    properties = {"items": {"type": "array"}, "limit": {"type": "integer"}, "all": {"type": "boolean"}}
    peer.tools[0]["inputSchema"] = OBJECT | {"properties": properties}
    sent = await call(MCPServer(peer.url), items='["mug"]', limit=None, all="false")
    assert sent.startswith("{'items': ['mug'], 'all': False}")


async def test_hints_have_the_protocols_meaning_and_defaults(peer):
    cases = [
        (None, "write"),
        ({"title": "A title"}, "write"),
        ({"readOnlyHint": True, "destructiveHint": True}, "write"),
        ({"readOnlyHint": False, "destructiveHint": False}, "write"),
        ({"readOnlyHint": False}, "destructive"),
        ({"idempotentHint": True}, "destructive"),
        ({"openWorldHint": False}, "destructive"),
    ]
    peer.tools = [{"name": f"t{at}", "annotations": hints} for at, (hints, _) in enumerate(cases)]
    assert [each.risk for each in await MCPServer(peer.url).tools()] == [risk for _, risk in cases]


async def test_a_server_with_no_tools_is_listed_and_one_that_refuses_is_not(peer):
    peer.tools, peer.tokens = [], {"ours"}
    ours, theirs = (MCPServer(peer.url, headers={"Authorization": token}) for token in ("ours", "theirs"))
    assert not ours.is_listed
    assert (await ours.tools(), await theirs.tools(), ours.is_listed, theirs.is_listed) == ([], [], True, False)


async def test_the_newer_transport_is_found_at_a_path_of_the_older(peer):
    assert await call(MCPServer(peer.url.replace("/mcp", "/sse"))) == "{} None 0"


@pytest.mark.parametrize("kind", ["sync", "async", "sdk"])
async def test_a_token_may_change_and_a_refused_call_is_known_not_to_have_run(peer, kind):
    token = "first"

    async def current():
        return token

    server = MCPServer(peer.url, auth={"sync": lambda: token, "async": current, "sdk": BearerAuth(current)}[kind])
    peer.tokens = {"Bearer first"}
    assert await call(server) == "{} Bearer first 0"
    peer.tokens = {"Bearer second"}
    assert await call(server) == "The call was not made, because the MCP server needs authorization."
    token = "second"
    assert (await call(server), peer.calls) == ("{} Bearer second 0", 2)


async def test_equal_servers_share_a_connection_and_other_credentials_never_do(peer):
    class Tenant:
        def __init__(self, name):
            self.name = name

        def __eq__(self, other):
            return True

        def token(self):
            return self.name

        __call__ = token

    ann, bob = Tenant("ann"), Tenant("bob")
    ways = [
        ("a", lambda: {"headers": {"Authorization": "a"}}),
        ("b", lambda: {"headers": {"Authorization": "b"}}),
        ("b", lambda: {"headers": {"Authorization": "b"}, "risk": "read_only"}),
        ("Bearer ann", lambda: {"auth": ann.token}),
        ("Bearer bob", lambda: {"auth": bob.token}),
        ("Bearer ann", lambda: {"auth": ann}),
        ("Bearer bob", lambda: {"auth": bob}),
    ]
    for _ in range(2):
        for session, (token, options) in enumerate(ways):
            said = await asyncio.gather(*(call(MCPServer(peer.url, **options())) for _ in range(3)))
            assert said == [f"{{}} {token} {session}"] * 3
    await close_connections()
    assert peer.closed.qsize() == len(peer.opened) == len(ways)


async def test_closing_one_server_leaves_its_equal_connected(peer):
    async with aclosing(MCPServer(peer.url)) as kept:
        await call(kept)
        async with aclosing(MCPServer(peer.url)) as other:
            await call(other)
        assert (await call(kept), peer.closed.qsize()) == ("{} None 0", 0)
    assert peer.closed.qsize() == 1


async def test_an_idle_connection_closes_once_no_server_or_call_needs_it(peer):
    kept = MCPServer(peer.url, idle_timeout=0.01, prefix="kept")
    await kept.tools()
    [echo] = await MCPServer(peer.url, idle_timeout=0.01).tools()
    assert await peer.closed.get() == "1"

    peer.may_answer.clear()
    slow = asyncio.create_task(ToolRunner().run(echo, {}, context()))
    await peer.arrived.wait()
    await asyncio.sleep(0.05)
    peer.may_answer.set()
    assert ((await slow).content, await peer.closed.get()) == ("{} None 2", "2")
    assert await call(kept, "kept_echo") == "{} None 0"
