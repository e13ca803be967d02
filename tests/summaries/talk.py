"""A model with a small window that keeps facts, and long threads for it."""

import re

from tests.support.servers import wait_until
from tests.support.service import ok
from treadle import ModelError
from treadle.testing import ScriptedModel


def is_summary(request):
    return request.system.startswith("Write a summary")


def text(request):
    return "\n".join(message.content for message in request.messages)


def facts(request):
    return " ".join(sorted(set(re.findall(r"FACT-\w+", text(request))))) or "Nothing."


class Keeper(ScriptedModel):
    """Its summary is the facts that it was sent. It rejects requests of over `chars` characters."""

    def __init__(self, answer="Noted.", summary=facts, *, chars=None, window=None, name="keeper"):
        super().__init__(name=name)
        self.answer, self.summary, self.chars, self.window = answer, summary, chars, window
        self.turns, self.summaries, self.rejected = [], [], 0

    async def context_window(self):
        return self.window

    async def respond(self, request, deltas):
        if self.chars and len(request.system) + len(text(request)) > self.chars:
            self.rejected += 1
            raise ModelError("Too long.", "context_overflow")
        (self.summaries if is_summary(request) else self.turns).append(request)
        return await ScriptedModel(self.summary if is_summary(request) else self.answer).respond(request, deltas)


def history(count, words=3):
    """Its first message holds a fact."""
    said = [f"Message {number} {'word ' * words}" for number in range(1, count + 1)]
    said[0] = "Remember FACT-first."
    return [{"role": ("user", "assistant")[index % 2], "content": each} for index, each in enumerate(said)]


def thread_of(api, messages):
    return ok(api.post("/threads", json={"messages": messages}), 201)["id"]


def summary_of(api, thread):
    return ok(api.get(f"/threads/{thread}/summary"))


def settled(api, thread):
    """A long thread's summary is written in many pieces, so this waits for as long as it moves on."""
    while (last := summary_of(api, thread))["status"] == "pending":
        wait_until(lambda: summary_of(api, thread) != last, "the summary")
    return last


def summarized(api, messages=None, **options):
    """A thread that has had one turn, and has its summary."""
    thread = thread_of(api, messages or history(160))
    api.run("Go on.", thread, **options)
    assert settled(api, thread)["status"] == "ready"
    return thread
