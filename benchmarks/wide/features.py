"""The features that build on runs, over HTTP on each store. Each fills the service, and gives the work to be timed."""

from collections.abc import Callable
from uuid import uuid4

from tests.support.service import Client, ok

from .meter import Work, expect, measure, table
from .model import SHORT, words
from .stage import STORES, Stage


def _answers(api: Client, text: str, agent: str) -> Work:
    return lambda: expect(api.run(text, agent=agent)["content"], words(SHORT))


def _lists(api: Client, path: str, count: int, **query: object) -> Work:
    return lambda: expect(len(ok(api.get(path, params=query))["data"]), count)


def workflow(api: Client, steps: int) -> Work:
    return lambda: expect(api.run(agent="counting", input=steps)["run"]["status"], "completed")


def tasks(api: Client, count: int) -> Work:
    def start_and_await() -> None:
        thread = api.run(f"do tasks {count}", agent="tasking")["run"]["thread_id"]
        for path in "tasks", "runs":  # each task's result is answered in a turn of its own
            ended = [api.result(run["id"])["run"] for run in ok(api.get(f"/threads/{thread}/{path}"))["data"]]
            expect({run["status"] for run in ended}, {"completed"})

    return start_and_await


def memory(api: Client, entries: int) -> Work:
    for number in range(len(ok(api.get("/memories"))["data"]), entries):
        ok(api.post("/memories", json={"text": f"Likes {words(5)} and item{number}"}), 201)
    return _answers(api, "do chat 0", "remembering")


def knowledge(api: Client, documents: int) -> Work:
    for number in range(documents):
        body = {"id": str(number), "title": f"Part {number}", "text": f"{words(200)} part{number}"}
        ok(api.post("/knowledge/handbook/documents", json=body), 201)
    return _answers(api, "do knowledge 0", "knowing")


def search(api: Client, messages: int) -> Work:
    rare = uuid4().hex
    said = [{"role": "user", "content": f"{words(SHORT)} {rare if number < 5 else ''}"} for number in range(messages)]
    thread = ok(api.post("/threads", json={"messages": said}), 201)["id"]
    return _lists(api, "/search", 5, q=f"{rare} word1", limit=5, thread_id=thread)


def schedules(api: Client, count: int) -> Work:
    body = {"agent": "plain-chat", "message": "do chat 0", "cron": "0 0 1 1 *"}
    for _ in range(count):
        ok(api.post("/schedules", json=body), 201)
    return _lists(api, "/schedules", count, limit=count)


def model_calls(api: Client, steps: int) -> Work:
    run = api.run(f"do steps {steps}", agent="plain-chat")["run"]
    return _lists(api, f"/admin/runs/{run['id']}/model-calls", steps + 1)


CASES: dict[str, tuple[int, Callable[[Client, int], Work]]] = {
    "A workflow of {} steps": (10, workflow),
    "{} background tasks, and their turns": (2, tasks),
    "A chat with {} memories": (10, memory),
    "A run that searches {} documents": (10, knowledge),
    "A search in {} messages": (100, search),
    "List {} schedules": (4, schedules),
    "List the model calls of {} steps": (3, model_calls),
}


def by_store(on: Stage) -> str:
    def cost(store: str, fill: Callable[[Client, int], Work], size: int) -> object:
        service = on.service(store)
        work = fill(service.api, size)
        return measure(service.process, lambda: work)

    rows = (
        [label.format(f"{size:,}"), *(cost(store, fill, size) for store in STORES)]
        for label, (ordinary, fill) in CASES.items()
        for size in (ordinary, 10 * ordinary)
    )
    return table("Other features", STORES, rows)
