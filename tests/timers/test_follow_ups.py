"""The schedules that an agent makes for itself."""

import asyncpg
import pytest

from tests.security.people import KEY, acting_as
from tests.support.servers import wait_until
from tests.support.service import ok
from tests.timers.agents import echo
from tests.timers.helpers import add, listed, occur, runs
from treadle import Agent, ThreadStore
from treadle.testing import ScriptedModel, call

pytestmark = pytest.mark.usefixtures("at_noon")


def follower(*steps, **options):
    return Agent(name="echo", model=ScriptedModel(*steps), scheduling=True, **options)


def results(api, thread):
    return [message for message in api.messages(thread) if message["role"] == "tool"]


def test_an_agent_follows_up_with_no_more_rights_than_it_had(deploy, database_url):
    def cancel(request):
        return call("agent.cancel_schedule", id=request.messages[-1].result[0]["id"])

    agent = follower(
        call("agent.schedule", message="Check the parcel", in_seconds=3600),
        call("agent.schedule", message="Nag", cron="* * * * *"),
        call("agent.schedule", message="Nag", at="tomorrow"),
        call("agent.schedule", message="Nag", cron="0 9 * * *", timezone="Asia/Tokyo"),
        "I will.",
        call("agent.list_schedules"),
        cancel,
        "It has arrived.",
        tools=echo().tools,
    )
    own = ["agent.schedule", "agent.list_schedules", "agent.cancel_schedule"]
    with acting_as(deploy(database_url, [agent], settings={"api_keys": [KEY]}), "ann") as ann:
        ann.run("Watch it", "t", tools=own)
        assert [message["is_error"] for message in results(ann, "t")] == [False, True, True, False]
        assert "T09:00:00+09:00" in results(ann, "t")[-1]["content"]
        [once] = [occur(ann, each) for each in listed(ann, thread_id="t") if each["at"]]
        assert "Check the parcel" in runs(ann, once)[0]["input"]
        assert (ann.messages("t")[-1]["content"], listed(ann)) == ("It has arrived.", [once])
    assert [tool.name for tool in agent.model.requests[-1].tools] == own


def test_a_chain_of_follow_ups_keeps_to_the_limit(deploy, sqlite_url):
    again = [step for _ in range(2) for step in (call("agent.schedule", message="Again", in_seconds=60), "Soon.")]
    with acting_as(deploy(sqlite_url, [follower(*again)], settings={"api_keys": [KEY]}), "ann") as ann:
        ann.run("Go", "t")
        occur(ann, listed(ann)[0])
        assert "300 seconds apart" in results(ann, "t")[-1]["content"]
        assert len(listed(ann)) == 1


async def test_a_follow_up_is_kept_though_the_database_takes_longer_than_its_delay(deploy, postgres, skip):
    agent = follower(call("agent.schedule", message="Look", in_seconds=5), "Soon.", "Looked.")
    api = deploy(url := postgres.new_database(), [agent])
    holder = await asyncpg.connect(url)
    await holder.execute("BEGIN; LOCK TABLE treadle_schedules")
    run = api.start("Go", "t")
    waiters = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'treadle_schedules'::regclass"
    wait_until(lambda: postgres.sql(waiters, url), "the tool to wait for the table")
    skip(seconds=6)
    await holder.close()
    assert api.result(run["id"])["execution"]["tool_calls"][0]["error"] is None
    wait_until(lambda: api.messages("t")[-1]["content"] == "Looked.", "the follow-up")


async def test_in_process_a_follow_up_needs_a_server(deploy, sqlite_url):
    steps = [step for _ in range(2) for step in (call("agent.schedule", message="Look", in_seconds=60), "Done.")]
    agent = follower(*steps, session_store=ThreadStore(sqlite_url))
    assert "No server" in (await agent.run("Go")).new_messages[1].content
    api = deploy(sqlite_url, [echo()])
    thread = (await agent.run("Go")).thread
    occur(api, listed(api)[0])
    assert api.messages(thread.id)[-1]["content"].endswith("Look")


def test_an_edit_takes_back_the_follow_ups_that_it_sets_aside_and_a_switch_does_not(deploy, database_url):
    def remind(request):
        last = request.messages[-1]
        return call("agent.schedule", message=last.content, in_seconds=3600) if last.role == "user" else "I will."

    def notes():
        return [each["message"].rpartition(": ")[2] for each in listed(api)]

    api = deploy(database_url, [Agent(model=ScriptedModel.answering(remind), scheduling=True)])
    for note in "tea", "at nine":
        api.run(note, "t")
    add(api, message="my own", thread_id="t", cron="@daily")
    api.run("at ten", "t", replace_from=api.messages("t")[4]["id"])
    assert notes() == ["at ten", "my own", "tea"]
    [branch] = ok(api.get("/threads/t/versions"))["data"]
    ok(api.post(f"/threads/t/versions/{branch['versions'][0]['id']}/switch"))
    api.run("at eight", "t", replace_from=api.messages("t")[4]["id"])
    assert notes() == ["at eight", "at ten", "my own", "tea"]
