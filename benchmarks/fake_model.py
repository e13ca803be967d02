"""A Chat Completions server that costs almost nothing. The last user message names the answer: see `SCRIPTS`."""

import asyncio
import re
import sys
import time
import uuid
from typing import Any, NamedTuple

import orjson
import uvloop


class Script(NamedTuple):
    deltas: int
    tool_steps: int = 0
    per_second: int = 0  # 0 sends every delta in one write
    padding: str = ""


FILLER = " The quick brown fox jumps over the lazy dog." * 11
SCRIPTS = {
    "chat": Script(200),
    "tools": Script(50, tool_steps=3),
    "paced": Script(200, per_second=50),
    "fill": Script(1, padding=FILLER),
}
MARK = re.compile(rb"\[(\d+)\|(\d+)\]")
"""Each delta holds its number, and the microsecond at which it was sent."""

HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


def http_chunk(data: bytes) -> bytes:
    event = b"data: " + data + b"\n\n"
    return b"%x\r\n" % len(event) + event + b"\r\n"


async def answer(request: dict[str, Any], writer: asyncio.StreamWriter) -> None:
    messages = request["messages"]
    asked_at = max(index for index, message in enumerate(messages) if message["role"] == "user")
    content = messages[asked_at]["content"]
    name = (content if isinstance(content, str) else content[0]["text"]).split()[0]
    script = SCRIPTS.get(name, Script(0))  # a request for a summary names none
    steps_done = sum(message["role"] == "tool" for message in messages[asked_at:])
    envelope = {"id": uuid.uuid4().hex, "object": "chat.completion.chunk", "created": 1, "model": request["model"]}

    def event(delta: dict[str, Any], finish: str | None = None) -> bytes:
        return orjson.dumps({**envelope, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    unsent, finish = [HEAD, http_chunk(event({"role": "assistant", "content": ""}))], "stop"
    if steps_done < script.tool_steps:
        function = {"name": "add", "arguments": f'{{"a": {steps_done}, "b": 1}}'}
        call = {"index": 0, "id": f"call_{uuid.uuid4().hex[:24]}", "type": "function", "function": function}
        unsent.append(http_chunk(event({"tool_calls": [call]})))
        finish = "tool_calls"
    elif not script.deltas:
        unsent.append(http_chunk(event({"content": FILLER})))
    else:
        template, started = event({"content": "[%d|%d] " + script.padding}), time.monotonic()
        for number in range(script.deltas):
            unsent.append(http_chunk(template % (number, time.monotonic_ns() // 1000)))
            if script.per_second and not writer.is_closing():
                writer.write(b"".join(unsent))
                unsent.clear()
                await asyncio.sleep(started + (number + 1) / script.per_second - time.monotonic())
    usage = {"prompt_tokens": 10, "completion_tokens": script.deltas, "total_tokens": 10 + script.deltas}
    ending = event({}, finish), orjson.dumps({**envelope, "choices": [], "usage": usage}), b"[DONE]"
    if not writer.is_closing():
        writer.write(b"".join([*unsent, *map(http_chunk, ending), b"0\r\n\r\n"]))


async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while length := re.search(rb"(?i)content-length: *(\d+)", await reader.readuntil(b"\r\n\r\n")):
            await answer(orjson.loads(await reader.readexactly(int(length[1]))), writer)
    except (asyncio.IncompleteReadError, ConnectionError):
        pass
    finally:
        writer.close()


async def serve(port: int) -> None:
    await (await asyncio.start_server(converse, "127.0.0.1", port, backlog=2048)).serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1])))
