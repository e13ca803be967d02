import base64
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.mock_provider import MockProvider
from tests.support.service import Replica, ok
from treadle.testing import call

EXAMPLES = Path(__file__).parent.parent / "examples"
INVOICE = {
    "vendor": "Acme",
    "issued": "2026-03-01",
    "currency": "EUR",
    "lines": [{"description": "Anvil", "amount": "90.00"}, {"description": "Tax", "amount": "18.00"}],
    "total": "108.00",
}
INVOICE_TEXT = "Acme, 1 March 2026. Anvil 90.00, tax 18.00. Total EUR 108.00"


@pytest.fixture(scope="module")
def mock():
    with MockProvider() as mock:
        yield mock
    assert not mock.rejections


@pytest.fixture(scope="module")
def client(mock, tmp_path_factory):
    """One `treadle serve` for all of the examples."""
    folder = tmp_path_factory.mktemp("examples")
    (folder / "agents.py").write_text("".join(f"from {path.stem} import *\n" for path in EXAMPLES.glob("*.py")))
    with Replica(folder, "agents.py", PYTHONPATH=EXAMPLES, **mock.env) as replica:
        yield replica.client


def results(result):
    return [each["result"] or each["error"] for each in result["execution"]["tool_calls"]]


def test_support_refunds_once_and_only_when_approved(client, mock):
    mock.script(call("find_order", order_id=7), call("refund", order_id=7), call("refund", order_id=7), "Refunded.")
    result = client.run("Refund order 7.", agent="support")
    assert results(result) == [{"item": "Teapot", "price": "24.00", "refunded": False}, None]
    while pause := result["run"]["pause"]:
        approval = {"tool_call_id": pause["pending"][0]["tool_call_id"], "action": "approve"}
        result = ok(client.decide(result["run"]["id"], approval))
    assert results(result)[1:] == ["Refunded 24.00.", "Order 7 is already refunded."]


def test_an_invoice_is_extracted_and_corrected(client, mock):
    mock.script(call("agent.answer", **INVOICE | {"total": "180.00"}), call("agent.answer", **INVOICE))
    file = {"filename": "invoice.txt", "data": base64.b64encode(INVOICE_TEXT.encode()).decode()}
    result = client.run({"content": "Extract it.", "attachments": [file]}, agent="invoices")
    assert (result["structured_data"], result["validation_retries"]) == (INVOICE, 1)
    question, _, complaint = mock.requests[-1].messages
    assert INVOICE_TEXT in question.content and "add up to 108.00" in complaint.content


def test_invoices_run_as_a_script(mock, tmp_path):
    mock.script(call("agent.answer", **INVOICE))
    (tmp_path / "invoice.txt").write_text(INVOICE_TEXT)
    command = [sys.executable, EXAMPLES / "invoices.py", "invoice.txt"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | mock.env, capture_output=True, text=True, check=False)
    assert (done.stderr, json.loads(done.stdout)) == ("", INVOICE)


def test_the_research_team_reports(client, mock):
    def member(request):
        last = request.messages[-1]
        return call("search", phrase=last.content) if last.role == "user" else "\n".join(json.loads(last.content))

    questions = [call("agent.member.researcher", task=phrase) for phrase in ("MCPServer", "ScriptedModel")]
    report = call("agent.terminate", reason="answered", summary="The report.")
    mock.script(questions, *[member] * 4, "Now to write it up.", report)
    result = client.run("How do I test an agent that uses MCP?", agent="research")
    mcp, testing, _ = results(result)
    assert ".md: " in mcp and "MCPServer" in mcp and "ScriptedModel" in testing
    assert (result["content"], result["run"]["termination_reason"]) == ("The report.", "answered")
