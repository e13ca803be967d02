"""Forks and versions share their past, and each still reads as if it were a copy."""

import random
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from tests.growth.turns import ask_and_regenerate
from tests.support.service import ok, refused
from tests.transfer.commands import treadle
from treadle import Agent, Settings
from treadle.core.messages import Message, Thread
from treadle.store import messages, sharing, threads
from treadle.store.migrate import open_database
from treadle.testing import ScriptedModel

from .stored import rows, sizes


def numbering(name="assistant"):
    numbers = count(1)
    return Agent(name=name, model=ScriptedModel.answering(lambda _: f"This is answer number {next(numbers)} of many."))


def hidden(api, thread):
    found = ok(api.get("/threads", params={"metadata.treadle.superseded_by": thread, "limit": 1000}))["data"]
    return {each["id"] for each in found}


def paged(api, thread, order):
    found, cursor = [], {}
    while True:
        page = ok(api.get(f"/threads/{thread}/messages", params={"limit": 3, "order": order, **cursor}))
        found += page["data"]
        if not page["next_cursor"]:
            return found
        cursor = {"cursor": page["next_cursor"]}


class Copies:
    """Acts on the service at random, and on plain lists of messages."""

    def __init__(self, api, seed):
        self.api, self.random, self.names = api, random.Random(seed), count()
        self.lists, self.versions, self.runs = {}, {}, {}

    def act(self):
        if not self.versions:
            self.lists[thread := ok(self.api.post("/threads"), 201)["id"]], self.versions[thread] = [], set()
        thread = self.random.choice(list(self.versions))
        acts = [self.ask, self.replace, self.switch, self.fork, self.delete]
        self.random.choices(acts, [4, 6, 5, 2, 1])[0](thread) if self.lists[thread] else self.ask(thread)

    def ask(self, thread, *, is_new=True, **body):
        result = self.api.run(f"This is question number {next(self.names)}." if is_new else None, thread, **body)
        run = result["run"]["id"]
        self.lists[thread] = self.lists[thread] + ok(self.api.get(f"/runs/{run}/messages"))["data"]
        self.runs[run] = thread, self.told(run)

    def told(self, run):
        result = self.api.result(run)
        return result["new_messages"], result["run"], [event.data for event in self.api.events(run)]

    def set_aside(self, thread, before):
        for version in hidden(self.api, thread) - self.versions[thread]:
            self.lists[version] = before
            self.versions[thread].add(version)

    def replace(self, thread):
        message = self.random.choice(before := self.lists[thread])
        self.lists[thread] = before[: message["sequence"] - 1]
        self.ask(thread, is_new=message["role"] == "user", replace_from=message["id"])
        self.set_aside(thread, before)

    def some_version(self, thread):
        return self.random.choice([None, *(each for each in self.lists if each in self.versions[thread])])

    def switch(self, thread):
        if version := self.some_version(thread):
            ok(self.api.post(f"/threads/{thread}/versions/{version}/switch"))
            before, self.lists[thread] = self.lists[thread], self.lists.pop(version)
            self.versions[thread].remove(version)
            self.set_aside(thread, before)

    def fork(self, thread):
        source = self.lists[source_id := self.some_version(thread) or thread]
        kept = self.random.randint(0, len(source))
        body = {"before_message_id": source[kept]["id"]} if kept < len(source) else {}
        fork = ok(self.api.post(f"/threads/{source_id}/fork", json=body), 201)["id"]
        self.lists[fork], self.versions[fork] = source[:kept], set()

    def delete(self, thread):
        version = self.some_version(thread)
        ok(self.api.delete(f"/threads/{version or thread}"), 204)
        for each in [version] if version else [thread, *self.versions.pop(thread)]:
            del self.lists[each]
        self.versions.get(thread, set()).discard(version)

    def check(self, api):
        self.api, acting = api, self.api
        for thread, expected in self.lists.items():
            assert api.messages(thread) == expected
        for thread, versions in self.versions.items():
            assert paged(api, thread, "asc") == paged(api, thread, "desc")[::-1] == self.lists[thread]
            listed = ok(api.get(f"/threads/{thread}/versions"))["data"]
            ways = {(at["sequence"], each["message_id"]) for at in listed for each in at["versions"] if each["id"]}
            assert ways == {way for version in versions if (way := parting(self.lists[version], self.lists[thread]))}
        for run, (thread, told) in self.runs.items():
            answer = told[0][-1]
            if thread in self.versions and any(answer in self.lists[each] for each in (thread, *self.versions[thread])):
                assert self.told(run) == told
            elif not any(answer in each for each in self.lists.values()):
                refused(api.get(f"/runs/{run}"), 404)
        self.api = acting


def parting(version, thread):
    return next(((each["sequence"], each["id"]) for each in version if each not in thread), None)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 4))])
def test_any_edits_forks_switches_and_deletes(serve, database_url, tmp_path, seed):
    copies = Copies(api := serve(numbering()), seed)
    for _ in range(3):
        for _ in range(25):
            copies.act()
        copies.check(api)
        held = {message["id"] for each in copies.lists.values() for message in each}
        assert sorted(row.id for row in rows(database_url)["messages"]) == sorted(held)

    assert "Exported" in treadle("export", tmp_path / "all.jsonl", database_url=database_url, data_dir=tmp_path)
    elsewhere = f"sqlite:///{tmp_path / 'imported.db'}"
    assert "Refused" not in treadle("import", tmp_path / "all.jsonl", database_url=elsewhere, data_dir=tmp_path)
    copies.check(serve(numbering(), database_url=elsewhere))

    for thread in copies.versions:
        ok(api.delete(f"/threads/{thread}"), 204)
    assert {name for name, size in sizes(database_url).items() if size} <= {"usage", "owners", "workers", "secrets"}


@pytest.mark.parametrize("by_fork", [False, True])
def test_regenerating_every_turn_stores_the_same_for_each(serve, tmp_path, by_fork):
    api, thread, stored = serve(numbering(), database_url=(url := f"sqlite:///{tmp_path / 'turns.db'}")), "chat", []
    for turn in range(1, 41):
        thread = ask_and_regenerate(api, thread, by_fork)
        if turn in (4, 40):
            stored.append(sizes(url).total() / turn)
    assert stored[1] < 1.05 * stored[0]
    assert (len(api.messages(thread)), len(rows(url)["messages"])) == (80, 120)


def test_forks_edits_and_deletes_at_the_same_moment(serve, database_url):
    api = serve(numbering())
    for _ in range(3):
        api.run("And then?", "chat")
    past = api.messages("chat")
    family = ["chat"]
    for _ in range(7):
        family.append(ok(api.post(f"/threads/{family[-1]}/fork"), 201)["id"])
        api.run("And here?", family[-1])

    def act(number):
        thread = family[number]
        before = api.messages(thread)
        api.run("Rather this.", thread, replace_from=past[2]["id"])
        [version] = hidden(api, thread)
        ok(api.post(f"/threads/{thread}/versions/{version}/switch"))
        fork = ok(api.post(f"/threads/{thread}/fork"), 201)["id"]
        ok(api.delete(f"/threads/{thread}"), 204)
        return fork, before

    with ThreadPoolExecutor(8) as pool:
        forks = dict(pool.map(act, range(8)))
    assert {fork: api.messages(fork) for fork in forks} == forks
    assert len(rows(database_url)["messages"]) == 6 + 2 * 7


@pytest.mark.slow
async def test_a_fork_may_have_more_ancestors_than_mariadb_follows_by_default(mariadb):
    database = await open_database(Settings(database_url=mariadb.new_database(), _env_file=None))
    async with database.transaction() as db:
        uid = ""
        for kept in range(1010):
            source, uid = uid, (await threads.insert(db, "ann", Thread())).uid
            await sharing.share(db, source, uid, kept)
            await messages.append(db, uid, [Message(role="user", sequence=kept + 1)])
        found = await messages.ids(db, uid)
    await database.driver.close()
    assert len(found) == 1010
