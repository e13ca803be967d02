"""How soon the console opens on a great deal of data, and what a long answer costs: `python -m benchmarks.console`.

A load is timed in a new tab of Chromium, until its messages or its first 50 runs are drawn. Its CPU time is that of all
the browser's processes and the server together.
The first load of each has an empty cache. The runs are those of `million_runs`, on SQLite.
"""

import sqlite3
import statistics
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import psutil
from playwright.sync_api import Browser, sync_playwright

from benchmarks.million_runs import seeding
from tests.console.conftest import launch
from tests.console.driver import Console
from tests.support.servers import wait_until
from tests.support.service import Replica, ok

RUNS, MESSAGES, LOADS = 100_000, 5000, 5
AGENTS = """
import asyncio
from treadle import Agent, Reply
from treadle.core.models import Model

class Writer(Model):
    name = "writer"

    async def respond(self, request, deltas):
        shape, count = request.messages[-1].content.split()
        start, end = ("- ", "\\n") if shape == "list" else ("", "\\n\\n")
        lines = [f"{start}**Item {number:05}** {'and more ' * 9}{end}" for number in range(int(count))]
        for line in lines:
            deltas.text(line)
            await asyncio.sleep(0.005)
        return Reply(text="".join(lines))

agent = Agent(model=Writer(), summarize=False)
"""
ANSWER = "## Answer {0}\n\nSome **bold** words, and `code`.\n\n- one\n- two\n\n| a | b |\n|---|---|\n| {0} | 2 |"
NOTE_WHEN_DRAWN = """new MutationObserver((_, watcher) => {
    if (!document.querySelector(".prose table, tr:nth-child(50) .row-link")) return;
    watcher.disconnect();
    requestAnimationFrame(() => setTimeout(() => (window.drawnAt = performance.now())));
}).observe(document, { childList: true, subtree: true })"""


def cpu_seconds() -> dict[int, float]:
    """Of each process that this one has started, but for Playwright's own."""
    found = {}
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if "playwright" not in process.exe():
                found[process.pid] = sum(process.cpu_times()[:2])
    return found


def opening(browser: Browser, address: str) -> str:
    with closing(browser.new_context()) as context:
        context.add_init_script(NOTE_WHEN_DRAWN)
        loads = []
        for _ in range(1 + LOADS):
            with closing(context.new_page()) as page:
                before = cpu_seconds()
                page.goto(address)
                while not (drawn_at := page.evaluate("window.drawnAt")):
                    page.wait_for_timeout(50)
                loads.append((drawn_at, 1000 * sum(now - before.get(pid, 0) for pid, now in cpu_seconds().items())))
    later = [statistics.median(each) for each in zip(*loads[1:], strict=True)]
    return "{:.0f} ms ({:.0f} of CPU) at first, then a median of {:.0f} ms ({:.0f} of CPU)".format(*loads[0], *later)


def answering(browser: Browser, replica: Replica, shape: str, lines: int) -> str:
    def server_seconds() -> float:
        return float(sum(psutil.Process(replica.process.pid).cpu_times()[:2]))

    with closing(browser.new_page()) as page:
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def page_seconds() -> float:
            metrics = session.send("Performance.getMetrics")["metrics"]
            return float(next(each["value"] for each in metrics if each["name"] == "TaskDuration"))

        console = Console(page, replica.client.url).open()
        console.box.fill(f"{shape} {lines}")
        before = page_seconds(), server_seconds()
        console.box.press("Enter")
        while not page.evaluate(
            "(last) => document.querySelector('.foot') && document.getElementsByTagName('strong')[last]", lines - 1
        ):
            page.wait_for_timeout(250)
        return (
            f"{page_seconds() - before[0]:.2f} s of CPU in the page, {server_seconds() - before[1]:.2f} s on the server"
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder, browser = Path(name), launch(playwright)
        (folder / "agents.py").write_text(AGENTS)
        url = f"sqlite:///{folder / 'treadle.db'}"
        with Replica(folder, "agents.py", TREADLE_DATABASE_URL=url) as replica:
            replica.client.run("list 1")
        with closing(sqlite3.connect(folder / "treadle.db")) as db, db:
            for statement in seeding(False, RUNS):
                db.execute(statement)
        with Replica(folder, "agents.py", TREADLE_DATABASE_URL=url) as replica:
            client = replica.client
            pairs = [
                [{"content": "Well?"}, {"role": "assistant", "content": ANSWER.format(at)}]
                for at in range(MESSAGES // 2)
            ]
            ok(client.post("/threads", json={"id": "long", "messages": [each for pair in pairs for each in pair]}), 201)
            ok(client.post("/console/markdown", json={"texts": ["Loads the parser."]}))
            while not ok(client.get("/admin/figures"))["is_complete"]:
                pass
            wait_until(lambda: ok(client.get("/search", params={"q": MESSAGES // 2 - 1}))["data"], "the index")
            print(f"A thread of {MESSAGES:,} messages: {opening(browser, f'{client.url}/#/threads/long')}")
            print(f"A list of {RUNS:,} runs: {opening(browser, f'{client.url}/#/operate/runs')}")
            for shape in ("paragraphs", "list"):
                for lines in (250, 2000):
                    print(
                        f"{lines * 100:,} characters, as {shape}: {answering(browser, replica, shape, lines)}",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
