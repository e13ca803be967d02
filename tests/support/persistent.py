"""A client that does what docs/durability.md asks of clients, and so gets through any failure."""

import time
from contextlib import suppress

import httpx

from .service import ok, read_events


class Conversation:
    """One run, from its message to its last event. It approves every call that waits.

    A replica that is silent for `patience` seconds is left.
    """

    def __init__(self, thread, message, *, patience=2, **body):
        self.events, self.run_id, self.reconnects = [], None, 0
        self._patience = patience
        self._post = {
            "url": f"/threads/{thread}/runs",
            "json": {"message": message, "create_thread": True, **body},
            "headers": {"Idempotency-Key": f"{thread} {message}"},
        }

    def finish(self, replica, seconds=90):
        """`replica()` gives the client for the next request."""
        deadline = time.monotonic() + seconds
        while not self.has_ended:
            assert time.monotonic() < deadline, f"run {self.run_id} is stuck after {self.events[-1:]}"
            with suppress(httpx.TransportError):
                if self.go_on(replica()):
                    continue
            self.reconnects += 1
            time.sleep(0.1)
        return self

    @property
    def has_ended(self):
        return self._last_is("execution_complete")

    def _last_is(self, kind):
        return any((event.type, event.run_id) == (kind, self.run_id) for event in self.events[-1:])

    def go_on(self, api):
        """One attempt. True if it got as far as the run's end or a pause."""
        if not self.run_id:
            return self._read(api, method="POST", **self._post)
        if self._last_is("execution_paused"):
            pending = self.events[-1].data["run"]["pause"]["pending"]
            decisions = [{"tool_call_id": call["tool_call_id"], "action": "approve"} for call in pending]
            body = {"decisions": decisions, "background": True}
            answer = api.post(f"/runs/{self.run_id}/continue", json=body, timeout=self._patience)
            if answer.status_code == 503:
                return False
            assert answer.status_code == 202 or ok(answer, 409)["code"] == "already_decided"
        headers = {"Last-Event-ID": self.events[-1].id} if self.events else {}
        return self._read(api, method="GET", url=f"/runs/{self.run_id}/events", headers=headers)

    def _read(self, api, **request):
        with api.stream(**request, timeout=self._patience) as response:
            if response.status_code == 503:
                return False
            self.run_id = self.run_id or response.headers.get("x-run-id")
            for event in read_events(response):
                self.events.append(event)
        return self.has_ended or self._last_is("execution_paused")
