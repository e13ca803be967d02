"""Each feature of a run. One axis varies at a time, from SSE on PostgreSQL with Chat Completions."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from .agents import OFFERED
from .interfaces import Background, Blocking, Interface, Job, OverAgUi, OverAiSdk, Streamed, in_process
from .meter import Cost, Work, expect, measure, table
from .model import SHORT, items, words
from .stage import Stage


class Feature(NamedTuple):
    label: str
    size: int  # the ordinary one
    job: Callable[[int], Job]
    answer: Callable[[int], object] = lambda _: words(SHORT)


FEATURES = [
    Feature("Answer of {} words", 200, lambda n: Job(f"do say {n}"), words),
    Feature("Thread of {} messages", 100, lambda n: Job("do chat 0", history=n)),
    Feature("The same {}, all sent", 100, lambda n: Job("do chat 0", "unwindowed", history=n)),
    Feature("{} tools offered", OFFERED[0], lambda n: Job("do chat 0", f"with{n}")),
    Feature("{} tool steps", 3, lambda n: Job(f"do steps {n}")),
    Feature("{} calls at once", 5, lambda n: Job(f"do calls {n}")),
    Feature("{} members at once", 2, lambda n: Job(f"do members {n}", "lead")),
    Feature("Tool result of {} kB", 100, lambda n: Job(f"do result {n}")),
    Feature("Structured, {} items", 20, lambda n: Job(f"do items {n}", "structured"), items),
    Feature("Approvals in a row: {}", 1, lambda n: Job(f"do approvals {n}")),
    Feature("{} files of 10 kB", 2, lambda n: Job("do chat 0", files=n)),
    Feature("Answer of {} words, guarded", 200, lambda n: Job(f"do say {n}", "guarded"), words),
]
DECISIONS = Feature("{} calls", 10, lambda n: Job(f"do decisions {n}"))
RESEARCH = Feature("{} steps", 20, lambda n: Job(f"do research {n}", "researcher"))


def cost(interface: Interface, feature: Feature, size: int) -> Cost:
    def prepare() -> Work:
        ask, answer = interface.prepare(feature.job(size)), feature.answer(size)
        return lambda: expect(ask(), answer)

    return measure(interface.process, prepare)


def compared(title: str, features: Sequence[Feature], interfaces: Mapping[str, Interface]) -> str:
    rows = (
        [feature.label.format(f"{size:,}"), *(cost(each, feature, size) for each in interfaces.values())]
        for feature in features
        for size in (feature.size, 10 * feature.size)
    )
    return table(title, interfaces, rows)


def by_interface(on: Stage) -> str:
    service = on.service()
    native = {"SSE": Streamed(service), "Blocking": Blocking(service), "Background": Background(service)}
    protocols = {"AG-UI": OverAgUi(service), "AI SDK": OverAiSdk(service)}
    with in_process(on.new_data("PostgreSQL")) as here:
        return compared("A run, on PostgreSQL", FEATURES, {**native, **protocols, "In process": here})


def by_store_and_format(on: Stage) -> str:
    stores = {store: Streamed(on.service(store)) for store in ("SQLite", "MariaDB")}
    formats = {"Responses": Streamed(on.service(), "responses"), "Anthropic": Streamed(on.service(), "anthropic")}
    return compared("A run, by SSE", FEATURES, stores | formats)


def decisions(on: Stage) -> str:
    """Each answer lists the calls that still wait, and a blocking one has the whole run so far."""
    return compared("Decided singly", [DECISIONS], {"SSE": Streamed(on.service()), "Blocking": Blocking(on.service())})


def autoresearch(on: Stage) -> str:
    return compared("Autoresearch, by SSE", [RESEARCH], {"PostgreSQL": Streamed(on.service())})
