"""A run with tools, a member and an approval is cut off from its database at each of its commits in turn."""

import threading
from contextlib import suppress
from itertools import count

import pytest

from tests.durability.agents import Dawdler, clerk_named
from tests.durability.scene import LEASE, assert_whole, replica_in_thread, sweep
from tests.support.persistent import Conversation
from tests.support.servers import wait_until
from tests.support.service import ok, text_of

TEXT = "Step 0 now. Step 1 now. Step 2 now. Did everything."
SIDE_EFFECTS = ("book", "email", "refund")
SWEEP_SECONDS = 300  # the first client waits for the survivor while some thirty replicas are started and cut off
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


@pytest.mark.timeout(SWEEP_SECONDS)
def test_another_replica_finishes_the_run(server, proxies, replica, scene, pool):
    url, cases, survivor_is_up = server.new_database(), [], threading.Event()

    def interrupt(number, stored):
        """On a replica of its own, which stays cut off. False if the run has fewer commits."""
        case, proxy = scene(), proxies(url)
        agent = clerk_named(case.thread)

        def start():
            with suppress(AssertionError):  # among so many, one may stall past its lease while it starts
                return replica(proxy.url, agent, lease_seconds=LEASE, database_pool_size=1)

        victim = wait_until(start, "a replica to start")
        proxy.cut_at_commit(number, stored=stored)

        def choose():
            return survivor_is_up.wait(SWEEP_SECONDS) and survivor if proxy.tripped.is_set() else victim

        options = {"patience": 0.5, "seconds": SWEEP_SECONDS, "agent": agent.name}
        talk = Conversation(choose, case.thread, case.message("everything"), **options)
        finished = pool.submit(talk.finish)
        wait_until(lambda: proxy.tripped.is_set() or finished.done(), "the cut")
        cases.append((case, agent, victim, finished))
        return proxy.tripped.is_set()

    commits = next(number for number in count(1) if not any([interrupt(number, False), interrupt(number, True)])) - 1
    survivor = replica(url, *(agent for _, agent, *_ in cases))
    survivor_is_up.set()
    conversations = [finished.result() for *_, finished in cases]

    # The old owners come back with their writes still in hand, and must store none of them.
    proxies.restore()
    for (*_, victim, _), conversation in zip(cases, conversations, strict=True):
        assert victim.result(conversation.run_id)["run"]["status"] == "completed"
    unknown = [check(survivor, case, talk) for (case, *_), talk in zip(cases, conversations, strict=True)]
    assert commits >= FEWEST_COMMITS
    assert max(unknown) == 1


@pytest.mark.slow
@pytest.mark.timeout(2 * SWEEP_SECONDS)
@pytest.mark.parametrize("stored", [False, True], ids=["rolled back", "stored unheard"])
def test_the_same_holds_through_middleware_that_awaits_in_every_hook(postgres, proxies, scene, pool, tmp_path, stored):
    url, one_at_a_time = postgres.new_database(), threading.Lock()

    def interrupt(number, stack):
        def start(address, **settings):
            return stack.enter_context(replica_in_thread(address, tmp_path, agent, shutdown_seconds=0, **settings))

        with one_at_a_time:
            case, proxy = scene(), proxies(url)
        agent = clerk_named(case.thread, Dawdler())
        replicas = [start(proxy.url, lease_seconds=LEASE, database_pool_size=1)]
        stack.callback(proxy.restore)
        proxy.cut_at_commit(number, stored=stored)
        talk = Conversation(lambda: replicas[-1], case.thread, case.message("everything"), seconds=SWEEP_SECONDS)
        finished = pool.submit(talk.finish)
        wait_until(lambda: proxy.tripped.is_set() or finished.done(), "the cut")
        if not (was_cut := proxy.tripped.is_set()):
            proxy.restore()
        replicas.append(start(url))
        finished.result()
        proxy.restore()
        wait_until(lambda: replicas[0].get("/ready").is_success, "the old owner")
        assert check(replicas[1], case, talk) <= 1
        return was_cut

    assert sweep(pool, interrupt) >= FEWEST_COMMITS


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
