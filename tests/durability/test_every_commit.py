"""A run with tools, a member and an approval is cut off from its database at each of its commits in turn."""

import pytest

from tests.durability.agents import Dawdler, clerk_named
from tests.durability.scene import Scene, assert_whole
from tests.durability.sweep import Case, sweep, sweeping
from tests.support.persistent import Conversation
from tests.support.service import ok, text_of

TEXT = "Step 0 now. Step 1 now. Step 2 now. Did everything."
SIDE_EFFECTS = ("book", "email", "refund")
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


class Errands(Case):
    def __init__(self, folder, middleware):
        folder.mkdir()
        self.name, self.agent, self._scene = folder.name, clerk_named(folder.name, *middleware), Scene(folder)
        self._talk = Conversation(self.name, self._scene.message("everything"))

    def go_on(self, api):
        if not self._talk.has_ended:
            self._talk.go_on(api)
        return self._talk.has_ended

    def check(self, api):
        assert api.result(self._talk.run_id)["run"]["status"] == "completed"
        self.unknown = check(api, self._scene, self._talk)


@sweeping
@pytest.mark.parametrize("middleware", [[], [Dawdler()]], ids=["plain", "wrapped"])
def test_another_replica_finishes_the_run(server, pool, tmp_path, stored, middleware):
    cases = sweep(lambda name: Errands(tmp_path / name, middleware), server.new_database(), stored, tmp_path, pool)
    assert len(cases) >= FEWEST_COMMITS
    assert max(case.unknown for case in cases) == 1


def test_an_owner_that_only_loses_its_connection_loses_nothing(server, proxies, replica, scene, pool):
    """It cannot tell whether the commit went through, and tries it again."""

    def interrupt_each_commit(api, proxy, cases, stored):
        for number, case in enumerate(cases, 1):
            proxy.cut_at_commit(number, stored=stored, lasting=False)
            conversation = Conversation(case.thread, case.message("everything"), patience=30).finish(lambda: api)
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
    assert min(each.result() for each in sweeps) >= FEWEST_COMMITS
