"""Clients that generators make from the OpenAPI document."""

import importlib
import io
import json
import shutil
from pathlib import Path

import pytest

from tests.protocols.agents import KEY

# It has an environment of its own, since it needs older versions of Typer and HTTPX than ours.
GENERATOR = "openapi-python-client@0.29.1"


@pytest.fixture
def project(api, tmp_path):
    api.post("/threads", json={"title": "One that no filter finds"})
    (tmp_path / "openapi.json").write_bytes(api.get("/openapi.json").content)
    return tmp_path


def test_a_generated_python_client_completes_a_run_with_a_tool_call(api, run, uv, project, monkeypatch):
    (project / "config.json").write_text('{"post_hooks": []}')
    options = "--path=openapi.json", "--config=config.json", "--meta=none", "--fail-on-warning"
    run(uv, "tool", "run", GENERATOR, "generate", *options, cwd=project)
    monkeypatch.syspath_prepend(project)
    client = importlib.import_module("treadle_client").AuthenticatedClient(api.url, KEY, verify_ssl=False)
    models, types = (importlib.import_module(f"treadle_client.{name}") for name in ("models", "types"))

    def ask(operation, *arguments, **options):
        return importlib.import_module(f"treadle_client.api.{operation}").sync(*arguments, client=client, **options)

    with client:
        thread = ask("threads.create_thread", body=models.NewThread.from_dict({"metadata": {"client": "python"}}))
        result = ask("runs.create_run", thread.id, body=models.NewRun(message="add", stream=False))
        assert (result.content, result.execution.tool_calls[0].result) == ("Got 5.", 5)
        assert isinstance(result.execution.events[-1], models.ExecutionCompleteEvent)
        assert "event: execution_complete" in ask("runs.stream_events", result.run.id)

        only = models.ListThreadsMetadata.from_dict({"metadata.client": "python"})
        assert [found.id for found in ask("threads.list_threads", metadata=only).data] == [thread.id]
        assert ask("runs.get_run", "missing").code == "run_not_found"

        file = ask("attachments.upload_attachment", body=models.Upload(types.File(io.BytesIO(b"hello"), "a.txt")))
        assert ask("attachments.get_attachment_content", file.id).payload.read() == b"hello"


def test_a_generated_typescript_client_type_checks_and_completes_a_run_with_a_tool_call(run, node_modules, project):
    (project / "node_modules").symlink_to(node_modules)
    for name in ("generated.ts", "package.json"):
        shutil.copy(Path(__file__).with_name(name), project)
    run(node_modules / ".bin/openapi-typescript", "openapi.json", "--output", "schema.d.ts", cwd=project)
    options = "--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2022"
    run(node_modules / ".bin/tsc", *options, "generated.ts", cwd=project)

    printed = json.loads(run("node", "generated.js", cwd=project))
    assert printed == {"streamed": "Got 5.", "tools": ["add"], "found": 1, "code": "run_not_found"}
