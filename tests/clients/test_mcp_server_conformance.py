"""The MCP project's own server scenarios. Each calls a tool of a set name, which here is a workflow or an agent.

The others are about resources, prompts, logging, completion and sampling, which the server does not offer.
"""

import io
import json
import subprocess
import wave

import pytest
from PIL import Image

from tests.support.service import serving
from treadle import Agent, File, Settings, ToolError, WorkflowContext, create_app, tool, workflow
from treadle.testing import ScriptedModel, call

pytestmark = pytest.mark.slow

SCENARIOS = """
    server-initialize ping tools-list tools-call-simple-text tools-call-image tools-call-audio tools-call-error
    tools-call-with-progress tools-call-elicitation json-schema-2020-12 server-sse-multiple-streams
    dns-rebinding-protection
"""
SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"type": "object"}},
    "properties": {"address": {"$ref": "#/$defs/address"}},
    "additionalProperties": False,
}


@workflow(name="test_simple_text")
async def simple(ctx: WorkflowContext) -> str:
    return "Hello"


@workflow(name="test_error_handling")
async def failing(ctx: WorkflowContext):
    raise ToolError("No.")


@workflow(name="test_tool_with_progress")
async def stepping(ctx: WorkflowContext):
    for name in "abc":
        await ctx.step(name, lambda: None)


@workflow(name="test_elicitation")
async def asking(ctx: WorkflowContext, message: str):
    return await ctx.ask("who", message, schema={"type": "object", "properties": {"username": {"type": "string"}}})


def giving(name, file):
    model = ScriptedModel(call("give"), "Here.")
    return Agent(name=name, model=model, input_schema={"type": "object"}, tools=[tool(lambda: file, name="give")])


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    Image.new("RGB", (1, 1)).save(picture := io.BytesIO(), "PNG")
    with wave.open(sound := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 1, 8000, 0, "NONE", ""))
        writer.writeframes(bytes(800))
    agents = [
        giving("test_image_content", File("dot.png", picture.getvalue())),
        giving("test_audio_content", File("hush.wav", sound.getvalue())),
        Agent(name="json_schema_2020_12_tool", model=ScriptedModel(), input_schema=SCHEMA),
    ]
    settings = Settings(data_dir=tmp_path_factory.mktemp("conformance"), _env_file=None)
    with serving(create_app([simple, failing, stepping, asking, *agents], settings=settings)) as api:
        yield f"{api.url}/mcp"


@pytest.mark.parametrize("scenario", SCENARIOS.split())
def test_the_server_passes(node, node_modules, url, tmp_path, scenario):
    command = [node, node_modules / ".bin/conformance", "server", "--url", url, "--scenario", scenario, "-o", "results"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    [report] = tmp_path.rglob("checks.json")
    assert {check["status"] for check in json.loads(report.read_text())} - {"INFO"} == {"SUCCESS"}, done.stdout
