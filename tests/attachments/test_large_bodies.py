"""Large inline files wait on disk and take turns."""

import asyncio
import hashlib
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.support.service import ok, refused
from treadle import Agent, tool
from treadle.core.fairness import FairSemaphore
from treadle.testing import ScriptedModel, call

from .uploads import about, inline


def large(number=0):
    return b"%PDF-" + bytes([number]) * 2_500_000


def run(api, thread, data, **options):
    body = {"create_thread": True, "stream": False, "message": about(inline(data))}
    return api.post(f"/threads/{thread}/runs", json=body, **options)


def test_a_large_body_gives_up_its_place_before_its_run_ends(serve):
    together = threading.Barrier(3, timeout=30)

    @tool(risk="read_only")
    def meet() -> str:
        """Wait for the other runs."""
        together.wait()
        return "met"

    model = ScriptedModel.answering(lambda request: "Done." if request.messages[-1].role == "tool" else call("meet"))
    api = serve(Agent(model=model, tools=[meet]))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda number: ok(run(api, f"t{number}", large(number))), range(3)))

    for number in range(3):
        messages = ok(api.get(f"/threads/t{number}/messages"))["data"]
        assert [file["sha256"] for m in messages for file in m["attachments"]] == [
            hashlib.sha256(large(number)).hexdigest()
        ]
        assert "met" in [message["content"] for message in messages]


def test_neither_a_stalled_nor_a_refused_body_keeps_a_place_and_repeats_are_known(serve):
    api, key = serve(Agent(model=ScriptedModel("Done."))), {"Idempotency-Key": "once"}
    head = b"POST /threads HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    head += b"Content-Length: 9000000\r\n\r\n"

    with socket.create_connection((api.base_url.host, api.base_url.port)) as stalled:
        stalled.sendall(head + b" " * 8_000_000)
        refused(api.post("/threads", json={"unknown": "x" * 3_000_000}), 422)
        first, again = (ok(run(api, "t", large(), headers=key)) for _ in range(2))

    assert first == again
    assert run(api, "t", large(1), headers=key).status_code in (409, 422)


async def test_users_take_turns_within_the_bounds():
    places, order, inside = FairSemaphore(2, 2), [], []

    async def work(user):
        async with places.place(user):
            order.append(user)
            inside.append(user)
            assert len(inside) <= 2
            await asyncio.sleep(0)
            inside.remove(user)

    await asyncio.gather(*map(work, "a" * 20 + "b" * 20 + "c"))

    assert len(order) == 41 and order.index("c") <= 4
