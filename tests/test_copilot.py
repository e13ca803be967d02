"""examples/copilot, started as its docstring says and used over HTTP."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.mock_provider import MockProvider
from tests.support.servers import free_port, wait_until
from tests.support.service import Client, Replica, ok, refused
from treadle.testing import call

COPILOT = Path(__file__).parent.parent / "examples" / "copilot"


def clerk(request):
    """Stands in for a model. It calls the tool that a question asks for, and then repeats what it was given."""
    question = next(message.content for message in reversed(request.messages) if message.role == "user")
    last, numbers = request.messages[-1], [int(each) for each in re.findall(r"\d+", question)]
    if last.role == "tool":
        if '"passages"' in last.content:
            return f"{json.loads(last.content)['passages'][0]['text']} [1]"
        if "in full" in question and '"item"' in last.content:
            return call("refund", order_id=numbers[0], dollars=json.loads(last.content)["dollars"])
        return last.content
    if question.startswith("How long"):
        return call("agent.search_knowledge", query=question)
    if question.startswith("Remember that "):
        return call("agent.remember", text=question.removeprefix("Remember that "))
    if question.startswith("Refund $"):
        return call("refund", dollars=numbers[0], order_id=numbers[1])
    if question.startswith(("What was in order", "Refund order")):
        return call("find_order", order_id=numbers[0])
    if question.startswith("Export"):
        return call("export_orders")
    if question.startswith("Tomorrow"):
        return call("agent.schedule", message=question, in_seconds=86_400)
    return f"Heard: {question}"


def python(folder, *arguments, **environment):
    command = [sys.executable, *arguments]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("copilot"), free_port()
    with ExitStack() as stack:
        mock = stack.enter_context(MockProvider(default=clerk))
        server = stack.enter_context(Replica(folder, COPILOT / "agents.py", port=port, PORT=port, **mock.env))
        desk = SimpleNamespace(mock=mock, server=server, folder=folder)
        for name in "ann", "max", "gil":
            headers = {"Authorization": f"Bearer {python(folder, COPILOT / 'shop.py', name)}"}
            setattr(desk, name, stack.enter_context(Client(server.client.url, headers=headers)))
        yield desk
    assert not mock.rejections


def later(user, thread, author):
    """The message that a task or a schedule brings to a thread, and the copilot's answer to it."""
    wait_until(lambda: any(each["author"]["type"] == author for each in user.messages(thread)), f"the {author}")
    [brought] = [each for each in user.messages(thread) if each["author"]["type"] == author]
    return brought, user.result(brought["run_id"])["content"]


def test_it_answers_from_the_handbook_with_a_source(desk):
    [source] = desk.ann.run("How long do returns stay open?")["new_messages"][-1]["sources"]
    assert source["title"] == "refunds.md" and "within 30 days" in source["quote"]


def test_each_user_has_their_organisations_prompt_and_their_own_preferences(desk):
    desk.ann.run("Remember that I like bullet points.")
    for user, tenant in (desk.ann, "acme"), (desk.max, "acme"), (desk.gil, "globex"):
        user.run("Hello.")
        prompt = desk.mock.requests[-1].system
        assert f"staff of {tenant}" in prompt and ("bullet points" in prompt) == (user is desk.ann)


def test_personal_data_reaches_neither_the_model_nor_the_thread(desk):
    desk.ann.run("The card is 4242 4242 4242 4242.", "private")
    assert "[REDACTED:email]" in desk.ann.run("What was in order 8?", "private")["content"]
    for seen in str(desk.ann.messages("private")), str(desk.mock.requests[-1].body):
        assert "[REDACTED:card]" in seen and "4242 4242" not in seen and "cook@" not in seen


def test_the_shop_is_called_as_the_signed_in_user(desk):
    assert "Teapot" in desk.ann.run("What was in order 7?")["content"]
    assert "There is no order 7." in desk.gil.run("What was in order 7?")["content"]
    refused(desk.server.client.post_run("Hello."), 401)
    assert desk.ann.get("/shop/orders/7").status_code == 401  # her token is for the copilot alone


def test_a_small_refund_is_paid_at_once_and_only_once(desk):
    assert "no more than its price" in desk.gil.run("Refund $61 of order 9.")["content"]
    assert desk.gil.run("Refund order 9 in full.")["content"] == "Refunded $60.00."
    assert "refunded once" in desk.gil.run("Refund order 9 in full.")["content"]


def test_a_large_refund_waits_for_a_manager_and_the_shop_is_told(desk):
    assert desk.ann.run("Refund $101 of order 8.", "stove")["run"]["status"] == "completed"
    wait_until(lambda: "told: approval.requested" in desk.server.log.read_text(), "the webhook")
    assert "refund" not in json.loads(desk.ann.run("What was in order 8?", "stove")["content"])

    [asked] = ok(desk.max.get("/approvals"))["data"]
    path, yes = f"/approvals/{asked['tool_call_id']}", {"action": "approve"}
    refused(desk.ann.post(path, json=yes), 403)
    refused(desk.gil.post(path, json=yes), 404)
    ok(desk.max.post(path, json=yes))
    assert "Refunded $101.00." in later(desk.ann, "stove", "task")[1]
    assert json.loads(desk.ann.run("What was in order 8?")["content"])["refund"]["by"] == "ann"


def test_an_export_runs_in_the_background(desk):
    assert json.loads(desk.gil.run("Export our orders.", "export")["content"])["status"] == "started"
    [file] = later(desk.gil, "export", "task")[0]["attachments"]
    assert desk.gil.get(f"/attachments/{file['id']}/content").text == "order,item,dollars\n9,Lamp,60\n"


def test_it_follows_up_tomorrow(desk):
    desk.ann.run("Tomorrow, check on the teapot.", "teapot")
    [schedule] = ok(desk.ann.get("/schedules", params={"thread_id": "teapot"}))["data"]
    assert timedelta(hours=23) < datetime.fromisoformat(schedule["next_run_at"]) - datetime.now(UTC) < timedelta(days=1)
    ok(desk.ann.post(f"/schedules/{schedule['id']}/run"), 202)
    assert "check on the teapot" in later(desk.ann, "teapot", "schedule")[1]


def test_the_shop_takes_only_signed_webhooks(desk):
    desk.ann.run("Hello.")
    wait_until(lambda: "told: run.completed" in desk.server.log.read_text(), "the webhook")
    assert desk.ann.post("/shop/events", json={"type": "run.completed"}).status_code == 400


def test_its_evals_pass(desk):
    command = "-m", "treadle", "eval", COPILOT / "agents.py", COPILOT / "cases.jsonl"
    assert "3 of 3" in python(desk.folder, *command, **desk.mock.env)
