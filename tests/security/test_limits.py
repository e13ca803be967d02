"""Each limit just under and far over, against a process of its own whose memory and processor time are capped."""

import base64
import json
import re
import resource
import socket
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.security.people import KEY, bearer, desk, upload
from tests.support.service import Replica, ok, refused, text_of, types
from treadle.settings import KIB, MIB

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

JSON = {"Content-Type": "application/json"}
CPU_SECONDS = 120  # for all of this file: the kernel ends a server that spins
AGENTS = """
from treadle import Agent, tool
from treadle.testing import ScriptedModel, call

@tool(risk="read_only")
async def read() -> str:
    "Gives a lot."
    return "é" * 500_000

def answer(request):
    if request.messages[-1].content == "ask":
        return call("t0")
    if request.messages[0].content != "read":
        return "Hello."
    return call("read") if sum(message.role == "tool" for message in request.messages) < 5 else "word " * 2000

agent = Agent(model=ScriptedModel.answering(answer), tools=[read])
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("limits")).joinpath("agents.py").write_text(AGENTS)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with Replica(folder, "agents.py", TREADLE_API_KEYS=KEY) as replica:
        resource.prlimit(replica.process.pid, resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        replica.client.headers.update(bearer(KEY))
        replica.client.run("Hi")
        yield replica


@contextmanager
def growing_at_most(server, megabytes):
    def peak():
        return int(re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())[1]) / KIB

    process = Path(f"/proc/{server.process.pid}")
    (process / "clear_refs").write_text("5")  # the peak starts again from here
    before = peak()
    yield
    assert peak() - before < megabytes


def nested(levels):
    return json.loads('{"a":' * levels + "1" + "}" * levels)


def inline(size):
    return {"filename": "a.bin", "data": base64.b64encode(bytes(size)).decode()}


def tools(count, **parameters):
    return [{"name": f"t{n}", "parameters": {"type": "object", **parameters}} for n in range(count)]


def patterns(count):
    return {f"p{n}": {"type": "string", "pattern": rf"^[a-z]{{1,200}}{n}$"} for n in range(count)}


def doubling(levels):
    steps = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(levels)}
    return {"$ref": "#/$defs/0", "$defs": steps | {str(levels): {}}}


UNDER = {
    "text": lambda: {"message": '",[\\' * (MIB // 2)},
    "metadata": lambda: {"metadata": {"a": "x" * (64 * KIB - 8)}},
    "nesting": lambda: {"metadata": nested(63)},
    "values": lambda: {"message": None, "input": [0] * 99_990},
    "attachments": lambda: {"message": {"attachments": [inline(1)] * 20}},
    "inline file": lambda: {"message": {"attachments": [inline(50 * MIB)]}},
    "client tools": lambda: {"client_tools": tools(128, properties=patterns(1))},
}
OVER = {
    "text": (lambda: {"message": "x" * 20 * MIB}, "TREADLE_MAX_MESSAGE_BYTES"),
    "metadata": (lambda: {"metadata": {"a": "x" * 20 * MIB}}, "TREADLE_MAX_METADATA_BYTES"),
    "nesting": (lambda: {"metadata": nested(500)}, "TREADLE_MAX_JSON_DEPTH"),
    "attachments": (lambda: {"message": {"attachments": [inline(1)] * 30_000}}, "TREADLE_MAX_ATTACHMENTS_PER_MESSAGE"),
    "inline file": (lambda: {"message": {"attachments": [inline(55 * MIB)]}}, "TREADLE_MAX_ATTACHMENT_BYTES"),
    "unknown fields": (lambda: {f"field{n}": 0 for n in range(99_000)}, "field0"),
    "wrong items": (lambda: {"tools": [0] * 99_000}, "tools.0"),
    "tool names": (lambda: {"tools": ["x" * 70] * 99_000}, "tools"),
    "long key": (lambda: {"x" * 20 * MIB: 0}, "xxx"),
    "long choice": (lambda: {"model": "x" * 20 * MIB}, "model"),
    "client tools": (lambda: {"client_tools": tools(20_000)}, "128"),
    "slow client tools": (lambda: {"client_tools": tools(128, properties=patterns(50))}, "patterns"),
    "large schema": (lambda: {"output_schema": {"description": "x" * 20 * MIB}}, "bytes"),
    "doubling schema": (lambda: {"output_schema": doubling(40)}, "branches"),
    "huge pattern": (lambda: {"output_schema": {"pattern": "((a{999}){999}){999}"}}, "small"),
    "folding pattern": (lambda: {"output_schema": {"pattern": "(?i)" + r"\p{Any}" * 700}}, "ignore case"),
    "outside schema": (lambda: {"output_schema": {"$ref": "other.json"}}, "$defs"),
}


@pytest.mark.parametrize("name", UNDER)
def test_just_under_a_limit_is_served(server, name):
    with growing_at_most(server, 400):
        assert server.client.run(**{"message": "Hi"} | UNDER[name]())["content"] == "Hello."


@pytest.mark.parametrize("name", OVER)
def test_far_over_a_limit_is_refused_by_name(server, name):
    body, cause = OVER[name]
    with growing_at_most(server, 400):
        response = server.client.post_run(**{"message": "Hi"} | body())
    assert response.status_code in (413, 422)
    assert cause in refused(response, response.status_code)
    assert len(response.content) < 10 * KIB


@pytest.mark.parametrize("item", [b"0,", b"9" * 4000 + b",", b"["], ids=lambda item: item[:3].decode())
def test_a_full_body_of_values_is_refused_before_it_is_parsed(server, item):
    body = b'{"input":[' + item * ((75 * MIB - 20) // len(item)) + b"0]}"
    with growing_at_most(server, 200):
        refused(server.client.post("/threads/t/runs", content=body, headers=JSON), 413, "too_many_values")


def test_a_body_is_refused_at_its_limit_whether_or_not_it_states_its_length(server):
    ok(server.client.post("/threads", content=b"{}".ljust(75 * MIB), headers=JSON), 201)
    with growing_at_most(server, 100):
        endless = (b" " * MIB for _ in range(150))
        refused(server.client.post("/threads", content=endless, headers=JSON), 413, "body_too_large")
    with growing_at_most(server, 10):
        refused(server.client.post("/threads", content=bytes(100 * MIB), headers=JSON), 413, "body_too_large")


def test_uploads(server):
    with growing_at_most(server, 30):
        ok(upload(server.client, bytes(50 * MIB)), 201)
        refused(upload(server.client, bytes(50 * MIB + 1)), 413, "attachment_too_large")
        refused(upload(server.client, bytes(100 * MIB)), 413, "attachment_too_large")
        for part in (b'name="file"', b'name="file"; filename="a"'):
            many = b"--b\r\nContent-Disposition: form-data; %b\r\n\r\nx\r\n" % part * 500_000 + b"--b--\r\n"
            headers = {"Content-Type": "multipart/form-data; boundary=b"}
            assert "one file" in refused(server.client.post("/attachments", content=many, headers=headers), 422)


def test_what_is_inside_strings_is_not_counted_as_values(serve):
    api = serve(desk(), max_json_values=20)

    @given(st.text('\\",[{ é', min_size=1, max_size=7), st.integers(0, 9), st.booleans())
    def check(text, shift, too_many):
        body = {"input": [" " * shift + text * (150_000 // len(text)), *[0] * (20 if too_many else 10)]}
        response = api.post("/threads/none/runs", json=body)
        refused(response, *((413, "too_many_values") if too_many else (404, "thread_not_found")))

    check()


@contextmanager
def readers_that_never_read(server, paths):
    with ExitStack() as stack:
        readers = [stack.enter_context(socket.socket()) for _ in paths]
        for reader, path in zip(readers, paths, strict=True):
            # As across a real network. On loopback the kernel would take megabytes for each.
            reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 * KIB)
            reader.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1200)
            reader.connect(("127.0.0.1", server.port))
            reader.sendall(f"GET {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {KEY}\r\n\r\n".encode())
        for reader in readers:
            assert reader.recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 200"
        yield


@pytest.mark.slow
@pytest.mark.parametrize("source", ["live", "store"])
def test_a_thousand_readers_that_never_read(server, source):
    """The run has 8 MB of events, so a copy for each reader would be 8 GB."""
    api = server.client
    ok(api.post("/threads", json={"id": source, "messages": [{"content": "read"}]}), 201)
    blocker = api.run("ask", source, client_tools=tools(1))["run"]
    run = api.start("Go", source, on_conflict="enqueue")
    if source == "store":
        ok(api.post(f"/runs/{blocker['id']}/cancel"))
        api.result(run["id"])
    with growing_at_most(server, 500), readers_that_never_read(server, [f"/runs/{run['id']}/events"] * 1000):
        ok(api.post(f"/runs/{blocker['id']}/cancel"))
        events = api.events(run["id"])
    assert types(events).count("tool_result") == 4
    assert text_of(events) == events[-1].data["content"] == "word " * 2000


def test_readers_that_never_read_and_share_nothing_are_dropped(server):
    """Each starts from a place of its own, so each is given its own copy from the store."""
    run = server.client.run("read")["run"]
    paths = [f"/runs/{run['id']}/events?after=0.{n}" for n in range(100)]
    with growing_at_most(server, 500), readers_that_never_read(server, paths):
        assert types(server.client.events(run["id"])).count("tool_result") == 5
