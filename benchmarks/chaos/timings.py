"""How long a chunk, a cancel and a takeover take, with no other load."""

import json
import random
import socket
import statistics
import time
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

from tests.support.service import ok, read_events

IDLE_STREAMS, IDLE_SECONDS = 200, 10


def first(events, kind):
    return next(event for event in events if event.type == kind)


def lingering(api):
    """A run that sits in a tool."""
    with api.streaming("linger here", agent="clerk") as events:
        return first(events, "tool_executing").run_id


def time_move(cluster, name):
    """From the signal until a reader on the other replica sees the run go on."""
    owner, other = cluster.clients
    with other.stream("GET", f"/runs/{(run_id := lingering(owner))}/events") as response:
        time.sleep(random.uniform(0, 1))  # anywhere between two heartbeats, and two surveys
        started = time.monotonic()
        cluster.signal(0, name)
        first(read_events(response), "execution_resumed")
        seconds = time.monotonic() - started
    ok(other.post(f"/runs/{run_id}/cancel"))
    cluster.mend(0, name)
    return seconds


def time_cancel(owner, other):
    run_id, started = lingering(owner), time.monotonic()
    assert ok(other.post(f"/runs/{run_id}/cancel"))["status"] == "cancelled"
    return time.monotonic() - started


def time_chunks(owner, other):
    """From each chunk's making on one replica to its arrival through the other."""
    with other.stream("GET", f"/runs/{owner.start('lecture now', agent='clerk')['id']}/events") as response:
        for line in response.iter_lines():
            if line.startswith('data: {"type":"llm_stream_chunk"'):
                yield time.time() - datetime.fromisoformat(json.loads(line[6:])["timestamp"]).timestamp()


def idle_statements(cluster):
    """What one replica asks of PostgreSQL while it streams runs that are silent on the other."""
    cluster.replicas[1].kill()
    cluster.start(1, "?options=-c%20log_statement%3Dall")
    log = Path(cluster.postgres.sql("SHOW data_directory")).with_name("log")
    with ExitStack() as streams:
        for _ in range(IDLE_STREAMS):
            request = f"GET /runs/{lingering(cluster.clients[0])}/events HTTP/1.1\r\nHost: localhost\r\n\r\n"
            stream = streams.enter_context(socket.create_connection(("127.0.0.1", cluster.replicas[1].port)))
            stream.sendall(request.encode())
            assert stream.recv(12) == b"HTTP/1.1 200"
        time.sleep(2)
        before = log.read_text().count(" LOG: ")
        time.sleep(IDLE_SECONDS)
        return (log.read_text().count(" LOG: ") - before) / IDLE_SECONDS


def timings(cluster):
    samples = {
        "chunk to a reader on another replica": list(time_chunks(*cluster.clients)),
        "cancel through another replica": [time_cancel(*cluster.clients) for _ in range(20)],
        "handover after SIGTERM": [time_move(cluster, "SIGTERM") for _ in range(3)],
        "takeover after SIGKILL": [time_move(cluster, "SIGKILL") for _ in range(3)],
        "takeover after SIGSTOP": [time_move(cluster, "SIGSTOP") for _ in range(3)],
    }
    print(f"timings, lease {cluster.lease:g} s")
    for name, seconds in samples.items():
        print(f"  {name}: median {statistics.median(seconds):.3f} s, worst {max(seconds):.3f} s of {len(seconds)}")
    print(f"  an idle replica with {IDLE_STREAMS} streams: {idle_statements(cluster):.1f} statements a second")
