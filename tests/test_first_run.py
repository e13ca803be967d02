"""The built-in assistant, with the sentences that docs/models.md suggests."""

from datetime import timedelta

import pytest

from tests.providers.test_local import extra, starter  # noqa: F401
from tests.support.mock_provider import MockProvider
from tests.support.servers import wait_until
from tests.support.service import ok
from treadle.main import built_in_assistant
from treadle.testing import call, skip_time


def try_everything(api):
    api.timeout = 600
    assert "408" in api.run("What is 12 * 34?", "first")["content"]

    run = api.run("Write a file shopping.txt that lists milk and eggs.", "first")["run"]
    [asked] = run["pause"]["pending"]
    ok(api.decide(run["id"], {"tool_call_id": asked["tool_call_id"], "action": "approve"}))
    [file] = [file for message in api.messages("first") for file in message["attachments"]]
    assert file["filename"] == "shopping.txt" and "eggs" in api.get(f"/attachments/{file['id']}/content").text

    api.run("Remember that my name is Sam.", "first")
    assert "Sam" in api.run("What is my name?", "second")["content"]

    with skip_time() as clock:
        api.run("Remind me in 30 seconds to stretch.", "first")
        clock.advance(timedelta(seconds=30))
        wait_until(lambda: ok(api.get("/schedules"))["data"][0]["last_run_id"], "the reminder")
        reminder = api.result(ok(api.get("/schedules"))["data"][0]["last_run_id"])
    assert reminder["content"].lower().startswith("reminder: stretch") and not reminder["execution"]["tool_calls"]


def test_with_a_providers_model(serve, monkeypatch):
    def last(request):
        return request.messages[-1].content

    steps = [
        *(call("calculator", expression="12 * 34"), last),
        *(call("write_file", filename="shopping.txt", text="milk, eggs"), "Here it is."),
        *(call("agent.remember", text="Is called Sam"), "Noted.", lambda request: request.system),
        *(call("agent.schedule", in_seconds=30, message="Stretch"), "I will."),
        lambda request: f"Reminder: {last(request).split()[-1]}",
    ]
    with MockProvider(*steps) as mock:
        for name, value in mock.env.items():
            monkeypatch.setenv(name, value)
        try_everything(serve(built_in_assistant(), model=mock.env["TREADLE_MODEL"]))
    assert not mock.rejections


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_with_the_starter(serve, starter):  # noqa: F811
    try_everything(serve(built_in_assistant(), model="local:starter"))
