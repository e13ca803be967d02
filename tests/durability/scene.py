"""What a test sees of a run from outside: its tools' calls, and its events."""

from collections import Counter

from tests.durability.agents import clerk
from tests.support.servers import wait_until
from tests.support.service import serving
from treadle import Settings, create_app

# A busy machine can starve a short lease, which is also how long a transaction may stall. So only a test of the lease
# itself takes one. Others take one that no test outlasts, and call `end_leases` once their replica is gone.
LEASE, NEVER = 2, 3600


def replica_in_thread(url, folder, *served, **settings):
    settings = Settings(database_url=url, data_dir=folder, _env_file=None, **settings)
    return serving(create_app(served or [clerk], settings=settings))


class Scene:
    """A thread, and the folder where its tools work."""

    def __init__(self, folder):
        self._folder, self.thread = folder, folder.name

    def say(self, script):
        """The first two arguments of a run."""
        return self.message(script), self.thread

    def message(self, script):
        return f"{script} {self._folder}"

    def go(self):
        (self._folder / "go").touch()

    @property
    def calls(self):
        path = self._folder / "calls"
        return Counter(path.read_text().split() if path.exists() else [])

    def wait_for(self, tool, times=1):
        wait_until(lambda: self.calls[tool] >= times, f"a call of {tool}")

    def transcript(self, api):
        """Each message's text, less this folder."""
        return [message["content"].removesuffix(f" {self._folder}") for message in api.messages(self.thread)]


def until(events, kind, times=1):
    """Take events from a stream, up to the one that is awaited."""
    seen = []
    for event in events:
        seen.append(event)
        if sum(each.type == kind for each in seen) == times:
            return seen
    raise AssertionError(f"the stream ended with no {kind}: {seen}")


def assert_whole(events):
    """In order, none twice, one first event and one last."""
    positions = [tuple(map(int, event.id.split("."))) for event in events]
    assert positions == sorted(set(positions))
    own = [event.type for event in events if event.run_id == events[0].run_id]
    assert (own[0], own.count("execution_start")) == ("execution_start", 1)
    assert (events[-1].type, own.count("execution_complete")) == ("execution_complete", 1)


def approval(call):
    return {"tool_call_id": call["tool_call_id"], "action": "approve"}
