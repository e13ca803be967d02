import asyncio
import json
import os
import subprocess
import sys
from contextlib import ExitStack, aclosing
from pathlib import Path

import pytest

from tests.support.servers import free_port, running
from tests.tools.calls import context
from treadle.core.errors import ConfigurationError
from treadle.tools import MCPServer, ToolRunner, tool

SCRIPT = Path(__file__).with_name("mcp_server.py")


class Host(ExitStack):
    """The test server over HTTP, which can be stopped and started on one port."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}/mcp"

    def start(self):
        command = [sys.executable, SCRIPT, self.folder, self.port]
        self.enter_context(running(command, self.port, self.folder / "log"))


def child(folder, **options):
    return MCPServer(command=sys.executable, args=[SCRIPT, folder], **options)


async def call(runner, name, ctx=None, **arguments):
    return await runner.run((await runner.available())[name], arguments, ctx or context())


async def whoami(runner):
    return json.loads((await call(runner, "whoami")).content)


async def listed(runner, name):
    while name not in await runner.available():
        await asyncio.sleep(0.02)


def arrivals(folder, name):
    return (folder / "calls").read_text().split().count(name)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with Host(tmp_path_factory.mktemp("mcp")) as host:
        host.start()
        yield host


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_tools_are_listed_and_called(transport, host, tmp_path):
    async with aclosing(ToolRunner([child(tmp_path) if transport == "stdio" else MCPServer(host.url)])) as runner:
        tools = await runner.available()
        assert len(tools) == 11  # four pages
        assert tools["add"].spec.description == "Add two numbers."
        assert tools["add"].spec.parameters["required"] == ["a", "b"]

        added, noted = await asyncio.gather(call(runner, "add", a=1, b=2), call(runner, "note", text="é"))
        assert (added.content, added.is_json, added.is_error) == ('{"sum":3}', True, False)
        assert (noted.content, noted.is_json) == ("noted: é", False)

        refused, rejected = await call(runner, "refuse"), await call(runner, "reject")
        assert refused.is_error and "out of stock" in refused.content
        assert rejected.is_error and rejected.content == "The call to the MCP server failed: no such shelf."

        reports = []
        assert (await call(runner, "count", context(reports), to=3)).content == "counted"
        assert reports == [(1, 3, "step 1"), (2, 3, "step 2"), (3, 3, "step 3")]

        media = await call(runner, "media", size=2_000_000)
        assert [file.filename for file in media.files] == ["image-1.png", "audio-2.mp3", "my notes.md", "report.pdf"]
        assert media.files[0].data.startswith(b"\x89PNG")
        assert [file.data for file in media.files[1:]] == [b"x" * 2_000_000, "é".encode(), b"x" * 2_000_000]
        assert media.content.startswith("Here you are.\n[Attached file: image-1.png")
        assert media.content.endswith("[Link: more, db://x/more]")


@pytest.mark.parametrize(
    ("risk", "expected"),
    [
        ("write", ["write", "write", "destructive"]),
        ("read_only", ["read_only", "read_only", "destructive"]),
        ({"a*": "read_only", "note": "destructive", "erase": "write"}, ["read_only", "destructive", "write"]),
    ],
)
async def test_only_the_author_lowers_a_risk(host, risk, expected):
    async with aclosing(ToolRunner([MCPServer(host.url, risk=risk)])) as runner:
        tools = await runner.available()
        assert [tools[name].risk for name in ("add", "note", "erase")] == expected


async def test_text_beside_structured_content_is_kept_unless_it_repeats_it(host):
    cases = [
        (['{\n"b": 2, "a": 1}'], {"a": 1, "b": 2}, '{"a":1,"b":2}'),
        (["x", '{"n": 1}'], {"result": ["x", {"n": 1}]}, '{"result":["x",{"n":1}]}'),
        ([], {"a": 1}, '{"a":1}'),
        (["The page's text."], {"page": 1}, 'The page\'s text.\n{"page":1}'),
    ]
    async with aclosing(ToolRunner([MCPServer(host.url)])) as runner:
        for texts, structured, expected in cases:
            result = {"content": [{"type": "text", "text": text} for text in texts], "structuredContent": structured}
            outcome = await call(runner, "answer", result=result)
            assert (outcome.content, outcome.is_json) == (expected, expected.startswith("{"))


async def test_a_malformed_answer_does_not_pass_for_a_write_that_failed(host):
    async with aclosing(ToolRunner([MCPServer(host.url)])) as runner:
        cut = {"type": "image", "data": "a", "mimeType": "image/png"}
        outcome = await call(runner, "answer", result={"content": [cut]})
    assert outcome.is_error and "malformed. Its outcome is unknown" in outcome.content


async def test_tools_are_filtered_and_prefixed(host):
    server = MCPServer(host.url, prefix="shop", include=["add", "re*"], exclude="reject", idempotent=["add"])
    async with aclosing(ToolRunner([server])) as runner:
        tools = await runner.available()
        assert {name: each.repeatable for name, each in tools.items()} == {"shop_add": True, "shop_refuse": False}
        assert (await call(runner, "shop_add", a=2, b=2)).content == '{"sum":4}'


async def test_a_misspelt_name_is_reported(host, caplog):
    async with aclosing(MCPServer(host.url, risk={"ntoe": "destructive"})) as server:
        await server.tools()
    assert "no tool that matches 'ntoe'" in caplog.text


async def test_a_clashing_name_never_replaces_a_static_tool(host, caplog):
    @tool(name="shop_add")
    def ours() -> str:
        return "ours"

    async with aclosing(ToolRunner([MCPServer(host.url, prefix="shop."), ours])) as runner:
        tools = await runner.available()
    assert tools["shop_add"] is ours
    assert "shop.note" in tools and "shop.add" not in tools
    assert "shop.add" in caplog.text


async def test_bad_arguments_are_not_sent(host):
    async with aclosing(ToolRunner([MCPServer(host.url)])) as runner:
        erase, add = [(await runner.available())[name] for name in ("erase", "add")]
        assert "/a" in runner.check(add, {"a": "x", "b": 1})
        assert "dry_run" in (await runner.run(erase, {"dry_run": True}, context())).content
        await call(runner, "add", a=1, b=1)
    assert arrivals(host.folder, "erase") == 0


async def test_a_timeout_spoils_neither_the_connection_nor_its_headers(host):
    async with aclosing(ToolRunner([MCPServer(host.url, timeout=1, headers={"X-Team": "blue"})])) as runner:
        outcome = await call(runner, "hang")
        assert outcome.is_error and "timed out" in outcome.content and "unknown" in outcome.content
        assert (await whoami(runner))["headers"]["x-team"] == "blue"


def test_a_child_gets_no_secrets_and_ends_with_its_loop(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    runner = ToolRunner([child(tmp_path, env={"GIVEN": "yes"}, cwd=tmp_path)])
    seen = asyncio.run(whoami(runner))
    assert seen["env"]["GIVEN"] == "yes" and "OPENAI_API_KEY" not in seen["env"]
    assert seen["cwd"] == str(tmp_path)
    with pytest.raises(ProcessLookupError):
        os.kill(seen["pid"], 0)


def test_each_loop_has_its_own_connection(host):
    runner = ToolRunner([MCPServer(host.url)])

    async def outer():
        async with aclosing(runner):
            before = await call(runner, "add", a=1, b=1)
            inner = await asyncio.to_thread(asyncio.run, call(runner, "add", a=1, b=2))
            return [before, inner, await call(runner, "add", a=1, b=3)]

    assert [json.loads(outcome.content)["sum"] for outcome in asyncio.run(outer())] == [2, 3, 4]


async def test_a_child_that_dies_is_started_again_and_no_write_repeats(tmp_path):
    (tmp_path / "down").touch()
    async with aclosing(ToolRunner([child(tmp_path)])) as runner:
        assert await runner.available() == {}
        (tmp_path / "down").unlink()
        await listed(runner, "crash")

        (tmp_path / "extra").touch()
        outcome = await call(runner, "crash")
        assert outcome.is_error and "outcome is unknown" in outcome.content

        # This call was allowed under the old listing, in which it needed no approval.
        assert "now marks this tool as destructive" in (await call(runner, "note", text="a")).content
        assert (await call(runner, "extra")).content == "new"
    assert (arrivals(tmp_path, "crash"), arrivals(tmp_path, "note")) == (1, 0)


async def test_a_repeatable_call_is_sent_again(tmp_path):
    async with aclosing(ToolRunner([child(tmp_path, idempotent=["crash"])])) as runner:
        assert (await call(runner, "crash")).content == "survived"
    assert arrivals(tmp_path, "crash") == 2


async def test_an_http_server_that_dies_is_found_again_and_no_write_repeats(tmp_path):
    with Host(tmp_path) as host:
        async with aclosing(ToolRunner([MCPServer(host.url)])) as runner:
            assert await runner.available() == {}
            await asyncio.to_thread(host.start)
            await listed(runner, "crash")

            assert "outcome is unknown" in (await call(runner, "crash")).content
            outcome = await call(runner, "add", a=1, b=2)
            assert outcome.is_error and "cannot be reached" in outcome.content

            (tmp_path / "extra").touch()
            await asyncio.to_thread(host.start)
            assert (await call(runner, "add", a=1, b=2)).content == '{"sum":3}'
            assert "extra" in await runner.available()
    assert (arrivals(tmp_path, "crash"), arrivals(tmp_path, "add")) == (1, 1)


@pytest.mark.parametrize("path", ["/sse", "/events"])
async def test_the_older_http_transport_is_found_and_survives_a_restart(tmp_path, path):
    (tmp_path / "sse").write_text(path)
    with Host(tmp_path) as host:
        host.start()
        async with aclosing(ToolRunner([MCPServer(host.url.replace("/mcp", path), headers={"A": "b"})])) as runner:
            await listed(runner, "whoami")
            assert (await whoami(runner))["headers"]["a"] == "b"
            assert "outcome is unknown" in (await call(runner, "crash")).content
            await asyncio.to_thread(host.start)
            assert (await call(runner, "add", a=1, b=2)).content == '{"sum":3}'
    assert arrivals(tmp_path, "crash") == 1


async def test_a_wrong_path_is_named_in_the_log(host, caplog):
    async with aclosing(MCPServer(f"{host.url}/secret")) as server:
        assert (await server.tools(), server.is_listed) == ([], False)
    assert "answers 404. Check the url's path" in caplog.text and "secret" not in caplog.text


async def test_a_session_lost_in_a_restart_is_replaced_unnoticed(tmp_path):
    (tmp_path / "legacy").touch()
    with Host(tmp_path) as host:
        host.start()
        async with aclosing(ToolRunner([MCPServer(host.url)])) as runner:
            before = (await whoami(runner))["headers"]["mcp-session-id"]
            host.close()
            await asyncio.to_thread(host.start)
            assert (await whoami(runner))["headers"]["mcp-session-id"] != before
    assert arrivals(tmp_path, "whoami") == 2


@pytest.mark.parametrize("kind", ["url", "command"])
async def test_a_dead_server_is_waited_for_once_and_logged_without_its_keys(kind, tmp_path, caplog):
    url = f"http://me:secret@127.0.0.1:{free_port()}/secret"
    server = MCPServer(url) if kind == "url" else MCPServer(command=tmp_path / "missing", args=["secret"])
    async with aclosing(server):
        assert await server.tools() == []
        with pytest.raises(StopIteration):
            server.tools().send(None)
    assert "is unavailable" in caplog.text and "secret" not in caplog.text


async def test_a_wrong_key_is_named_in_the_log(caplog):
    async def refuse(reader, writer):
        await reader.readuntil(b"}")
        writer.write(b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1") as listener:
        port = listener.sockets[0].getsockname()[1]
        async with aclosing(MCPServer(f"http://127.0.0.1:{port}", headers={"Authorization": "secret"})) as server:
            assert await server.tools() == []
    assert "answers 401" in caplog.text and "secret" not in caplog.text


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({}, "either url= or command="),
        ({"url": "http://127.0.0.1:9", "command": "x"}, "either url= or command="),
        ({"url": "npx server"}, "use command="),
        ({"url": "http://127.0.0.1:9", "env": {"A": "b"}}, "with command="),
        ({"command": "x", "headers": {"A": "b"}}, "goes with url="),
        ({"command": "x", "auth": str}, "goes with url="),
        ({"url": "http://127.0.0.1:9", "auth": "token"}, "goes in headers="),
        ({"command": "x", "args": "a b"}, "is a list"),
        ({"command": "x", "env": {"TOKEN": None}}, "TOKEN"),
        ({"command": "x", "risk": {"a": "safe"}}, "read_only"),
        ({"command": "x", "timeout": 0}, "above zero"),
    ],
)
def test_a_wrong_set_up_names_the_fix(options, fix):
    with pytest.raises(ConfigurationError, match=fix):
        MCPServer(**options)


def test_defining_a_server_imports_no_heavy_library():
    code = (
        "import sys, treadle.tools as t, treadle.tools.builtin; t.MCPServer(command='x');"
        "assert not {'mcp', 'jsonschema_rs'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
