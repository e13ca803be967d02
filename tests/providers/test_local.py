"""Models that run on this machine."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec

import pytest

from tests.providers.talk import ask, stored, user
from treadle.core.errors import ConfigurationError
from treadle.core.models import ToolSpec
from treadle.providers import LocalModel, resolve_model


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture
def extra():
    if not find_spec("xllamacpp"):
        unavailable("the extra 'local' is not installed")


@pytest.fixture
async def starter(extra):
    model = resolve_model("local:starter")
    try:
        await model.prepare()
    except ConfigurationError as error:
        unavailable(error.detail)
    return model


def python(program, **env):
    command = [sys.executable, "-c", program]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=100, check=False)


def tool(name, description, argument, example, required):
    properties = {argument: {"type": "string", "description": f"For example {example}."}}
    return ToolSpec(name, description, {"type": "object", "properties": properties, "required": [argument] * required})


@pytest.mark.timeout(900)
async def test_the_starter_calls_the_calculator_and_answers(starter):
    tools = [
        tool("calculator", "Calculate an arithmetic expression.", "expression", "(2 + 3) * 4", True),
        tool("current_time", "Get the current date and time.", "timezone", "UTC or Europe/Paris", False),
    ]
    question, request = user("What is 17 * 23?"), {"system": "You are a helpful assistant.", "tools": tools}
    reply = await ask(starter, question, **request)
    assert [(call.name, call.arguments) for call in reply.tool_calls] == [("calculator", {"expression": "17 * 23"})]

    message, result = stored(reply)
    result.content = "391"
    answer = await ask(starter, question, message, result, **request)
    assert "391" in answer.text and answer.finish == "stop" and answer.usage.total_tokens


@pytest.mark.timeout(900)
def test_the_starter_says_only_that_it_is_tiny_and_lets_the_process_end_in_mid_answer(starter):
    result = python("""
import asyncio, threading
from treadle.core.messages import Message
from treadle.core.models import Deltas, ModelRequest
from treadle.providers import resolve_model
speaking = threading.Event()
threading.excepthook = lambda _: None  # the answer fails if it sees its server go before the process does
request = ModelRequest("", [Message(role="user", content="Write a long story.")])
answer = resolve_model("local:starter").respond(request, Deltas(lambda _: speaking.set(), print))
threading.Thread(target=asyncio.run, args=[answer], daemon=True).start()
assert speaking.wait(90)
""")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (0, "", 1), result.stderr
    assert "tiny" in result.stderr and "TREADLE_MODEL" in result.stderr


PREPARE = """
import asyncio
from treadle.providers import LocalModel
for name in {names!r}:
    try:
        asyncio.run(LocalModel(name).prepare())
    except ValueError as error:
        print(error)
"""


def test_without_the_extra_it_says_what_to_do():
    said = python("import sys; sys.modules['xllamacpp'] = None" + PREPARE.format(names=["starter"])).stdout
    assert "pip install 'treadle[local]'" in said and "OPENAI_API_KEY" in said


async def test_a_wrong_file_is_explained(extra, tmp_path):
    path = tmp_path / "model.gguf"
    model = LocalModel(str(path))
    for content, reason in [(None, "There is no file"), (b"<html>", "not a GGUF"), (b"GGUF\3", "could not load")]:
        if content:
            path.write_bytes(content)
        with pytest.raises(ConfigurationError, match=reason):
            await model.prepare()


class Hub(BaseHTTPRequestHandler):
    """One repository, whose files begin as GGUF files do."""

    files = ("README.md", "mmproj-Q8_0.gguf", "m-Q4_K_M.gguf", *(f"m-Q8_0-0000{n}-of-00002.gguf" for n in (1, 2)))

    def do_GET(self):
        entries = [{"type": "file", "path": name, "size": 4, "oid": name} for name in self.files]
        body = json.dumps(entries).encode() if "/tree/" in self.path else b"GGUF"
        etag = hashlib.sha256(self.path.encode()).hexdigest()
        self.send_response(200 if "/owner/m-GGUF/" in self.path else 404)
        for header, value in {"content-length": len(body), "etag": etag, "x-repo-commit": "a" * 40}.items():
            self.send_header(header, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def test_a_hub_name_fetches_one_quantization_and_then_needs_no_network(extra, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        env |= {"HF_HUB_CACHE": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path), "NO_PROXY": "127.0.0.1"}
        names = ["owner/m-GGUF:q8_0", "owner/m-GGUF", "owner/m-GGUF:Q2", "owner/other", "starter"]
        split, usual, unknown, *missing = python(PREPARE.format(names=names), **env).stdout.splitlines()
        hub.shutdown()

    # These files hold no model, so the sign that one was found is that llama.cpp tried to load it.
    assert "m-Q8_0-00001-of-00002.gguf" in split and "m-Q4_K_M.gguf" in usual
    assert sorted(path.name for path in tmp_path.rglob("*.gguf")) == sorted(Hub.files[2:])
    assert "Choose one" in unknown and ["could not be fetched" in line for line in missing] == [True, True]
    assert python(PREPARE.format(names=names[:2]), **env).stdout.count("llama.cpp could not load") == 2
