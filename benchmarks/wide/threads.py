"""What is done with stored threads and runs, on each store."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from uuid import uuid4

import psutil

from tests.support.service import ok, text_of
from treadle.embedded.host import host_for
from treadle.service.transfer_format import Lines
from treadle.service.transfer_in import Importer
from treadle.service.transfer_out import Exporter

from .interfaces import InProcess, Job, OverAgUi, OverAiSdk, Protocol, in_process
from .meter import Cost, Work, expect, measure, table
from .model import SHORT, words
from .stage import STORES, Service, Stage

TURNS, WORDS, LISTED = 10, 200, 10  # the ordinary sizes
PROTOCOLS = {"AG-UI": OverAgUi, "AI SDK": OverAiSdk}
Costs = Iterator[tuple[str, Cost]]


class Conversation:
    """A thread of real runs. What changes it starts from `restored`, which imports it afresh."""

    def __init__(self, service: Service, here: InProcess, turns: int) -> None:
        self._api, self._here, self._length = service.api, here, 2 * turns
        self._id = str(uuid4())
        self._runtime = here.wait(host_for(service.settings)).runtime  # the commands would add their start-up
        for _ in range(turns):
            self._api.run(f"do say {SHORT}", self._id, agent="plain-chat")
        self._exported = self.export()

    def export(self) -> bytes:
        exporter = Exporter(self._runtime.database, self._runtime.files, out := io.BytesIO(), thread_ids=[self._id])
        self._here.wait(exporter.run())
        expect(exporter.thread_count, 1)
        return out.getvalue()

    def import_(self) -> None:
        runtime, lines = self._runtime, Lines(io.BufferedReader(io.BytesIO(self._exported)))
        self._here.wait((importer := Importer(runtime.settings, runtime.database, runtime.files, lines)).run())
        expect(importer.added, 1)

    def absent(self, work: Work) -> Work:
        self._api.delete(f"/threads/{self._id}")
        return work

    def restored(self, work: Work) -> Work:
        self.absent(self.import_)()
        return work

    def read(self) -> None:
        expect(len(self._api.messages(self._id)), self._length)

    def read_here(self) -> None:
        expect(len(self._here.wait(self._here.store.get(self._id)).messages), self._length)

    def fork(self) -> None:
        expect(ok(self._api.post(f"/threads/{self._id}/fork"), 201)["message_count"], self._length)

    def regeneration(self, protocol: Protocol) -> Work:
        self.absent(self.import_)()
        history = protocol.history(chat := protocol.chat(self._id))[:-1]
        return lambda: expect(chat.ask(*history, again=True), words(SHORT))

    def delete(self) -> None:
        ok(self._api.delete(f"/threads/{self._id}"), 204)

    def delete_here(self) -> None:
        expect(self._here.wait(self._here.store.delete(self._id)), True)


def of_a_thread(service: Service, here: InProcess, turns: int) -> Costs:
    thread, served, local = Conversation(service, here, turns), service.process, here.process
    tasks: dict[str, tuple[psutil.Process, Callable[[], Work]]] = {
        "Read {}": (served, lambda: thread.read),
        "Read {}, in process": (local, lambda: thread.read_here),
        "Fork {}": (served, lambda: thread.fork),
        "Export {}": (local, lambda: thread.export),
        "Import {}": (local, partial(thread.absent, thread.import_)),
        **{
            f"Regenerate after {{}}, {name}": (served, partial(thread.regeneration, kind(service)))
            for name, kind in PROTOCOLS.items()
        },
        "Delete {}": (served, partial(thread.restored, thread.delete)),
        "Delete {}, in process": (local, partial(thread.restored, thread.delete_here)),
    }
    for label, (process, prepare) in tasks.items():
        yield label.format(f"{turns} turns"), measure(process, prepare)


def of_replay(service: Service, size: int) -> Costs:
    def replayed(read: Callable[[], str]) -> Cost:
        return measure(service.process, lambda: lambda: expect(read(), words(size)))

    run_id = service.api.run(f"do say {size}", agent="plain-chat")["run"]["id"]
    yield f"Replay {size:,} words", replayed(lambda: text_of(service.api.events(run_id)))
    for name, kind in PROTOCOLS.items():  # a request that is sent again joins its run
        protocol = kind(service)
        ask = partial(protocol.chat(str(uuid4())).ask, protocol.question(Job(f"do say {size}")))
        yield f"Replay {size:,} words, {name}", replayed(ask)


def of_listing(service: Service, here: InProcess, size: int) -> Costs:
    for _ in range(size):
        ok(service.api.post("/threads", json={"messages": Job("", history=4).earlier()}), 201)

    def over_http() -> None:
        expect(len(ok(service.api.get("/threads", params={"limit": size}))["data"]), size)

    def with_messages() -> None:
        expect(len(here.wait(here.store.list(size))), size)

    yield f"List {size} threads", measure(service.process, lambda: over_http)
    yield f"List {size} threads with their messages, in process", measure(here.process, lambda: with_messages)


def costs_on(service: Service) -> list[tuple[str, Cost]]:
    with in_process(service.settings) as here:
        small, large = (
            [
                *of_replay(service, n * WORDS),
                *of_listing(service, here, n * LISTED),
                *of_a_thread(service, here, n * TURNS),
            ]
            for n in (1, 10)
        )
    return [each for pair in zip(small, large, strict=True) for each in pair]


def by_store(on: Stage) -> str:
    columns = [dict(costs_on(on.service(store))) for store in STORES]
    return table("Stored threads", STORES, ([label, *(each[label] for each in columns)] for label in columns[0]))
