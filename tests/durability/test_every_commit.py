"""A run with tools, a member and an approval is cut off from its database at each of its commits in turn."""

import threading
from functools import partial

import pytest

from tests.durability.agents import Dawdler, clerk_named
from tests.durability.scene import LEASE, assert_whole, replica_in_thread, started, sweep
from tests.support.persistent import Conversation
from tests.support.servers import wait_until
from tests.support.service import ok, text_of

TEXT = "Step 0 now. Step 1 now. Step 2 now. Did everything."
SIDE_EFFECTS = ("book", "email", "refund")
SWEEP_SECONDS = 600
FEWEST_COMMITS = 12  # the message, the start and result of three side effects, the member, pause, decision, claim, end


def check(api, case, conversation):
    """Returns how many side effects have an unknown outcome."""
    stored = api.events(conversation.run_id)
    for events in (conversation.events, stored):
        assert_whole(events)
        assert text_of(events) == TEXT
        assert events[-1].data["run"]["status"] == "completed"
    told = [event.data["message"] for event in conversation.events if event.type == "message_created"]
    assert [message for message in told if message["run_id"] == conversation.run_id] == api.messages(case.thread)
    assert [message["role"] for message in api.messages(case.thread)].count("user") == 1
    assert ok(api.get(f"/threads/{case.thread}"))["active_run_id"] is None
    runs = ok(api.get(f"/threads/{case.thread}/runs", params={"members": True}))["data"]
    assert [run["status"] for run in runs] == ["completed", "completed"]

    unknown = 0
    for tool in SIDE_EFFECTS:
        [result] = [message for message in told if message["name"] == tool]
        if result["is_error"]:
            assert "not run again" in result["content"]
            assert case.calls[tool] <= 1
            unknown += 1
        else:
            assert case.calls[tool] == 1
    return unknown


@pytest.mark.slow
@pytest.mark.timeout(SWEEP_SECONDS)
@pytest.mark.parametrize("middleware", [[], [Dawdler()]], ids=["plain", "wrapped"])
def test_another_replica_finishes_the_run(server, proxies, scene, pool, tmp_path, middleware):
    url, one_at_a_time, unknown = server.new_database(), threading.Lock(), []

    def interrupt(stored, number, stack):
        """On a replica of its own, which stays cut off. False if the run has fewer commits."""

        def start(address, **settings):
            return started(stack, lambda: replica_in_thread(address, tmp_path, agent, shutdown_seconds=0, **settings))

        with one_at_a_time:
            case, proxy = scene(), proxies(url)
        agent = clerk_named(case.thread, *middleware)
        replicas = [victim := start(proxy.url, lease_seconds=LEASE, database_pool_size=1)]
        stack.callback(proxy.restore)
        proxy.cut_at_commit(number, stored=stored)
        talk = Conversation(lambda: replicas[-1], case.thread, case.message("everything"))
        finished = pool.submit(talk.finish)
        wait_until(lambda: proxy.tripped.is_set() or finished.done(), "the cut")
        if not (was_cut := proxy.tripped.is_set()):
            proxy.restore()
        replicas.append(survivor := start(url))
        finished.result()

        proxy.restore()  # the old owner comes back with its writes still in hand, and must store none of them
        wait_until(lambda: victim.get("/ready").is_success, "the old owner")
        assert victim.result(talk.run_id)["run"]["status"] == "completed"
        unknown.append(check(survivor, case, talk))
        return was_cut

    commits = min(sweep(pool, partial(interrupt, stored)) for stored in (False, True))
    assert commits >= FEWEST_COMMITS
    assert max(unknown) == 1


def test_an_owner_that_only_loses_its_connection_loses_nothing(server, proxies, replica, scene, pool):
    """It cannot tell whether the commit went through, and tries it again."""

    def interrupt_each_commit(api, proxy, cases, stored):
        for number, case in enumerate(cases, 1):
            proxy.cut_at_commit(number, stored=stored, lasting=False)
            conversation = Conversation(lambda: api, case.thread, case.message("everything"), patience=30).finish()
            tripped = proxy.tripped.is_set()
            proxy.restore()
            assert check(api, case, conversation) == 0
            assert case.calls == dict.fromkeys(("look", *SIDE_EFFECTS), 1)
            if not tripped:
                return number - 1
        raise AssertionError("the run has too many commits")

    sweeps = []
    for stored in (False, True):
        proxy = proxies(server.new_database())
        api, cases = replica(proxy.url), [scene() for _ in range(40)]
        sweeps.append(pool.submit(interrupt_each_commit, api, proxy, cases, stored))
    assert min(sweep.result() for sweep in sweeps) >= FEWEST_COMMITS
