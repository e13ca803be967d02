"""Logs, metrics and traces, read from a real process as an operator would."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from tests.security.people import KEY, bearer
from tests.support.service import Replica, ok, refused

PRIVATE = "my-private-words"
AGENTS = """
import logging
from treadle import Agent, ModelError, tool
from treadle.testing import ScriptedModel, call

@tool
def look_up(text: str) -> str:
    logging.getLogger("shop").warning("Looking")
    return text

def answer(request):
    last = request.messages[-1]
    if last.content == "fail":
        raise ModelError("No.", code="model_refused")
    return f"Found {last.content}" if last.role == "tool" else call("look_up", text=last.content)

shop = Agent(name="shop", model=ScriptedModel.answering(answer), tools=[look_up])
"""


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.exports.append(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.end_headers()


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """All that one process gave out about a run with a tool, a failed run and a signed link."""
    folder = tmp_path_factory.mktemp("telemetry")
    (folder / "agents.py").write_text(AGENTS)
    collector = HTTPServer(("127.0.0.1", 0), Collector)
    collector.exports = []
    threading.Thread(target=collector.serve_forever, daemon=True).start()
    endpoint = f"http://127.0.0.1:{collector.server_port}"
    with Replica(folder, "agents.py", TREADLE_API_KEYS=KEY, OTEL_EXPORTER_OTLP_ENDPOINT=endpoint) as replica:
        api = replica.client
        refused(api.get("/metrics"), 401)
        run = api.run(PRIVATE, "first", headers=bearer(KEY) | {"X-Request-Id": "from-the-proxy"})["run"]
        failed = api.post_run("fail", headers=bearer(KEY) | {"X-Request-Id": "not an id"})
        assert api.get(run["events_url"]).status_code == 200
        ok(api.get("/health"))
        refused(api.get("/threads/a%0Ab", headers=bearer(KEY)), 404)
        metrics = api.get("/metrics", headers=bearer(KEY)).text
        replica.process.terminate()
        replica.process.wait()
    collector.shutdown()
    collector.server_close()
    return {
        "run": run,
        "made_id": failed.headers["x-request-id"],
        "log": replica.log.read_text(),
        "metrics": metrics,
        "traces": collector.exports,
    }


def test_log_lines_carry_the_ids(seen):
    lines = [json.loads(line) for line in seen["log"].splitlines()]
    about_run = {line["message"]: line for line in lines if line.get("request_id") == "from-the-proxy"}
    assert about_run.keys() == {"Looking", "Run completed", "POST /threads/first/runs"}
    assert {line["run_id"] for line in about_run.values()} == {seen["run"]["id"]}
    assert about_run["Looking"]["thread_id"] == "first"
    assert about_run["POST /threads/first/runs"]["status"] == 200

    failure = next(line for line in lines if line["message"].endswith("of agent shop failed with model_refused."))
    assert (failure["level"], failure["reason"], failure["request_id"]) == ("warning", "model_refused", seen["made_id"])
    assert seen["made_id"].startswith("req_")
    assert "GET /health" not in seen["log"]


def test_metrics_count_what_happened(seen):
    samples = [sample for family in text_string_to_metric_families(seen["metrics"]) for sample in family.samples]

    def total(name, **labels):
        found = [each for each in samples if each.name == f"treadle_{name}" and labels.items() <= each.labels.items()]
        assert found, name
        return sum(each.value for each in found)

    assert total("runs_total", agent="shop", status="completed") == total("runs_total", status="failed") == 1
    assert (total("model_calls_total", outcome="ok"), total("model_calls_total", outcome="model_refused")) == (2, 1)
    assert total("tokens_total", kind="completion") == seen["run"]["usage"]["completion_tokens"]
    assert total("tool_seconds_count", tool="look_up", outcome="ok") == total("first_token_seconds_count") == 1
    assert total("active_runs") == total("queued_runs") == total("recoveries_total") == 0


def test_spans_follow_the_genai_conventions(seen):
    spans = [
        span
        for export in seen["traces"]
        for resource in ExportTraceServiceRequest.FromString(export).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]
    agent = min((span for span in spans if span.name == "invoke_agent shop"), key=lambda s: s.start_time_unix_nano)
    request = next(span for span in spans if span.span_id == agent.parent_span_id)
    steps = sorted((span for span in spans if span.parent_span_id == agent.span_id), key=lambda s: s.end_time_unix_nano)
    assert request.name == "POST /threads/{thread_id}/runs"
    assert [span.name.split()[0] for span in steps] == ["chat", "execute_tool", "chat"]
    attributes = {each.key: each.value for each in agent.attributes}
    assert attributes["gen_ai.conversation.id"].string_value == "first"
    assert attributes["gen_ai.usage.output_tokens"].int_value == seen["run"]["usage"]["completion_tokens"]


@pytest.mark.parametrize("output", ["log", "metrics", "traces"])
def test_no_key_signature_or_message_text_gets_out(seen, output):
    signature = seen["run"]["events_url"].partition("sig=")[2]
    assert signature and seen[output]
    assert not [secret for secret in (KEY, signature, PRIVATE) if secret in str(seen[output])]
