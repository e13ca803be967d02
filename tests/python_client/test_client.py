"""`Client` and `AsyncClient`, against a real server and a network that fails."""

import random
import subprocess
import sys

import pytest

from tests.protocols.agents import KEY, refunds
from tests.support.servers import free_port, wait_until
from treadle import AsyncClient, Client, Conflict, Decision, File, InvalidRequest, NotFound
from treadle.client import ThreadEvent, Unauthorized, Unavailable


def text_of(events):
    return "".join(event.data.content_chunk for event in events if event.type == "llm_stream_chunk")


def test_importing_them_does_not_load_the_server():
    script = "import sys; from treadle import AsyncClient, Client, Decision, File, NotFound; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "treadle.client" in loaded
    assert not loaded & {"fastapi", "starlette", "sqlalchemy", "openai", "treadle.service", "treadle.agent"}


async def test_they_open_and_close_their_own_connections(url):
    with Client(f"{url}/", api_key=KEY) as client:
        assert client.run("a", agent="support").content == "Heard a"
    async with AsyncClient(url, api_key=KEY) as client:
        assert (await client.run("a", agent="support")).content == "Heard a"


def test_a_conversation(client):
    thread = "a thread? #1 100%"
    result = client.run("add", agent="support", thread_id=thread, metadata={"a": 1})
    assert (result.content, result.execution.tool_calls[0].result, result.thread.id) == ("Got 5.", 5, thread)
    assert result.run.user_id.startswith("Zoë")
    client.add_message(thread, "b")
    assert text_of(client.stream(agent="support", thread_id=thread)) == "Heard add|*|5|*|b"
    assert [run.status for run in client.runs(thread)] == ["completed"] * 2
    client.update_thread(thread, title="Sums", metadata={"k": "v"})
    assert client.get_thread(thread).title == "Sums"
    fork = client.fork_thread(thread, before_message_id=next(client.messages(thread, order="desc")).id)
    client.delete_thread(thread)
    assert [each.id for each in client.threads(title="sums", metadata={"k": "v"})] == [fork.id]
    assert client.request("GET", "/usage")["data"][0]["runs"] == 2
    assert {"support": "agent", "order": "workflow"}.items() <= {a.name: a.kind for a in client.agents()}.items()


def test_lists_go_through_every_page(client):
    texts = [str(number) for number in range(450)]
    thread = client.request("POST", "/threads", {"messages": [{"content": text} for text in texts]})
    assert [message.content for message in client.messages(thread["id"])] == texts


def test_files(client, tmp_path):
    (path := tmp_path / "café.txt").write_text("the figures")
    stored = client.upload(File("old.txt", "Привет".encode("cp1251"), "cp1251"))
    answer = client.run("Read", agent="support", files=[path, stored])
    assert all(text in answer.content for text in ("café.txt", "the figures", "Привет"))
    assert client.download(stored.id) == "Привет".encode("cp1251")


def test_approvals(client):
    paused = [client.run("refund", agent="support").run for _ in range(3)]
    calls = [run.pause.pending[0].tool_call_id for run in paused]
    assert client.approve(paused[0].id, calls[0]).content == "Got refunded 7."
    assert "Too much" in client.deny(paused[1].id, calls[1], reason="Too much").content
    events = list(client.continue_stream(paused[2].id, [Decision(tool_call_id=calls[2], action="approve")]))
    assert (events[0].type, text_of(events)) == ("execution_resumed", "Got refunded 7.")
    assert list(client.stream("hold", agent="support"))[-1].type == "execution_paused"


def test_an_approver_answers_anothers_question(connect):
    asker, editor = connect(tenant="paper"), connect(user_id="ed", tenant="paper", headers={"X-Roles": "editor"})
    run = asker.start(input={}, agent="publish")
    (waiting,) = wait_until(lambda: list(editor.approvals()), "the question")
    editor.decide_approval(waiting.tool_call_id, "result", output="News")
    assert asker.result(run.id).content == "News"


def test_a_signal_and_a_cancel(client):
    paid, dropped = (client.start(input={}, agent="order") for _ in range(2))
    client.signal(paid.id, "paid/€", {"amount": 5})
    assert client.result(paid.id).structured_data == {"paid": {"amount": 5}}
    client.cancel(dropped.id)
    assert client.result(dropped.id).run.status == client.get_run(dropped.id).status == "cancelled"


@pytest.mark.parametrize("fault", ["lost", 502, "cut 20"])
def test_a_retry_repeats_nothing(client, network, fault):
    network.faults += [fault]
    run = client.run("refund", agent="support", thread_id="t").run
    before = refunds["t"]
    network.faults += [fault]
    assert client.approve(run.id, run.pause.pending[0].tool_call_id).content == "Got refunded 7."
    assert (len(network.requests), len(list(client.runs("t"))), refunds["t"] - before) == (4, 1, 1)


def test_a_callers_own_key_holds_across_calls(client):
    fields = {"agent": "support", "files": [File("a.txt", b"a")], "idempotency_key": "order 7"}
    assert client.start("a", **fields).id == client.run("a", **fields).run.id


def test_a_stream_gives_each_event_once_wherever_it_is_cut(client, network):
    cuts = random.Random(1)
    network.faults += ["cut 0", *(f"cut {cuts.randrange(1500, 3000)}" for _ in range(3))]
    events = list(client.stream("add", agent="support"))
    assert len(network.requests) > 3
    network.faults.clear()
    whole = list(client.events(events[0].run_id))
    assert [(event.id, event.type) for event in events] == [(event.id, event.type) for event in whole]
    assert [event.id for event in client.events(events[0].run_id, after=events[-3].id)] == [e.id for e in events[-2:]]


def test_a_run_may_outlast_the_timeout(connect):
    client = connect(timeout=0.25, max_retries=20)
    assert client.run("a", agent="slow", thread_id="t").content == "at long last"
    assert len(list(client.runs("t"))) == 1


def test_thread_events_go_on_until_the_thread_is_deleted(client, network):
    client.add_message(client.create_thread("t").id, "a")
    client.run("b", agent="support", thread_id="t")
    network.faults += ["cut 2000"]
    seen = []
    for event in client.thread_events("t"):
        seen.append(event)
        if event.type == "execution_complete":
            client.delete_thread("t")
    assert (isinstance(seen[0], ThreadEvent), seen[0].data.message.content) == (True, "a")
    assert (text_of(seen), seen[-1].type) == ("Heard a|b", "thread_deleted")


def test_refusals_are_the_servers_errors_and_are_not_retried(connect, network):
    client = connect()
    run = client.start("stall", agent="support", thread_id="t")
    with pytest.raises(Conflict) as raised:
        client.run("b", agent="support", thread_id="t")
    assert (raised.value.code, raised.value.extra["active_run_id"]) == ("thread_busy", run.id)
    with pytest.raises(InvalidRequest, match="modle"):
        client.run("a", modle="b")
    with pytest.raises(InvalidRequest, match="not an id"):
        client.delete_thread("../runs")
    with pytest.raises(NotFound):
        list(connect(user_id="another").events(run.id))
    with pytest.raises(Unauthorized):
        connect(api_key="wrong").cancel(run.id)
    assert len(network.requests) == 5
    client.cancel(run.id)


def test_a_server_that_stays_away(connect):
    with pytest.raises(Unavailable) as raised:
        connect(url=f"http://127.0.0.1:{free_port()}", max_retries=1).get_run("run_1")
    assert raised.value.code == "unreachable"
