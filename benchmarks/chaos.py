"""Drives runs over two replicas while they are killed, frozen and replaced, and PostgreSQL is restarted.

    python -m benchmarks.chaos [--runs 1000] [--seed 1] [--lease 2] [--sabotage] [--only storm|timings]

It starts all that it needs on loopback, and exits with 1 if a promise of docs/durability.md was broken.
"""

import argparse
import itertools
import json
import random
import signal
import socket
import statistics
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

from tests.support.databases import postgres_server
from tests.support.mock_provider import MockProvider
from tests.support.persistent import Conversation
from tests.support.servers import free_port, scratch_folder
from tests.support.service import Client, Replica, ok, read_events, text_of
from treadle import Reply
from treadle.testing import call

AGENTS = Path(__file__).with_name("chaos_agents.py").absolute()
CLIENTS, TURNS = 16, 5
IDLE_STREAMS, IDLE_SECONDS = 200, 10
SCRIPTS = {  # the tools that each reply calls, before the last
    "chat": [],
    "book": [["look", "book"]],
    "delegate": [["agent_member_helper"]],
    "refund": [["book"], ["refund"]],
    "linger": [["linger"]],
    "lecture": [],
}
SURVIVED = ("runs recovered or handed over", "reconnects", "calls with an unknown outcome")
CHECKS = ("accepted messages lost", "side effects repeated", "stuck threads", "clients with wrong text")


def words(script, token, step):
    return "".join(f"{token}.{step}.{n} " for n in range(300 if script == "lecture" else 10))


def answer(request):
    """The model. It goes by the transcript alone, so a client knows what its text must be."""
    start = max(n for n, message in enumerate(request.messages) if message.role == "user")
    script, token = request.messages[start].content.split()
    step = sum(message.role == "assistant" for message in request.messages[start:])
    names = [*SCRIPTS[script], []][step]
    calls = [call(name, task=f"book {token}") if "member" in name else call(name, token=token) for name in names]
    return Reply(words(script, token, step), tool_calls=calls)


class Cluster:
    def __init__(self, stack, lease, sabotage):
        self.folder, self.lease = stack.enter_context(scratch_folder()), lease
        self.postgres = stack.enter_context(postgres_server(durable=True))
        self.model = stack.enter_context(MockProvider(default=answer, delay=0.01))
        self.url = self.postgres.new_database()
        self._environment = self.model.env | {"TREADLE_LEASE_SECONDS": lease, "CHAOS_SABOTAGE": "1" * sabotage}
        self._stack, self._ports, self.replicas = stack, [free_port(), free_port()], [None, None]
        self.clients = [stack.enter_context(Client(f"http://127.0.0.1:{port}")) for port in self._ports]
        for n in range(2):
            self.start(n)

    def start(self, n, query=""):
        url = self.url + query
        replica = Replica(self.folder, AGENTS, port=self._ports[n], TREADLE_DATABASE_URL=url, **self._environment)
        self.replicas[n] = self._stack.push(replica).__enter__()

    def signal(self, n, name):
        self.replicas[n].process.send_signal(signal.Signals[name])

    def mend(self, n, name):
        """Undo what a signal did."""
        if name == "SIGSTOP":
            self.signal(n, "SIGCONT")
        else:
            self.replicas[n].process.wait(30)
            self.start(n)

    def strike(self, fault, dice):
        if fault.startswith("SIG"):
            self.signal(n := dice.randrange(2), fault)
            time.sleep(dice.uniform(0.5, 2) * self.lease if fault == "SIGSTOP" else 0)
            self.mend(n, fault)
        else:
            self.postgres.stop("immediate" if fault == "PostgreSQL crash" else "fast")
            time.sleep(dice.uniform(0, 1.5) * self.lease)
            self.postgres.start()


# The storm


def converse(cluster, thread, seed):
    """The thread's conversations, by their message; and whether it got stuck."""
    dice, talks = random.Random(f"{seed} {thread}"), {}
    for turn in range(TURNS):
        message = f"{dice.choice(['chat', 'book', 'delegate', 'refund'])} {thread}-{turn}"
        talks[message] = talk = Conversation(lambda: dice.choice(cluster.clients), thread, message)
        try:
            talk.finish()
        except AssertionError as error:
            print(f"{message}: {error}", file=sys.stderr)
            return talks, True
    return talks, False


def storm(cluster, runs, seed, sabotage):
    dice, faults = random.Random(seed), Counter()
    kinds = ["SIGKILL", "SIGSTOP", "SIGTERM", "PostgreSQL restart", "PostgreSQL crash"]
    schedule = itertools.chain.from_iterable(dice.sample(kinds, len(kinds)) for _ in itertools.count())
    started, pool = time.monotonic(), ThreadPoolExecutor(CLIENTS)
    try:
        threads = {f"t{n}": pool.submit(converse, cluster, f"t{n}", seed) for n in range(-(-runs // TURNS))}
        while wait(threads.values(), timeout=dice.uniform(1, 2)).not_done:
            cluster.strike(fault := next(schedule), dice)
            faults[fault] += 1
            done = sum(each.done() for each in threads.values())
            print(f"{time.monotonic() - started:4.0f} s, {done} of {len(threads)} threads: {fault}", file=sys.stderr)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    seconds = time.monotonic() - started
    if sabotage:
        cluster.postgres.sql('DELETE FROM treadle_messages WHERE body LIKE \'%"content":"% t0-0"%\'', cluster.url)
        cluster.postgres.sql("UPDATE treadle_threads SET active_run_id = 'run_0' WHERE id = 't1'", cluster.url)

    ledger, found = Counter((cluster.folder / "ledger").read_text().split()), Counter()
    found["side effects repeated"] = sum(times - 1 for times in ledger.values())
    for thread, future in threads.items():
        found += judge(cluster.clients[0], thread, *future.result(), ledger, sabotage)
    found["requests that the model refused"] = len(cluster.model.rejections)
    broken = [*CHECKS, "results without their side effect", "requests that the model refused"]

    print(f"seed {seed}, lease {cluster.lease:g} s: {found['runs']} runs in {seconds:.0f} s")
    print("  faults:", ", ".join(f"{faults[kind]} {kind}" for kind in kinds))
    print(f"  {ledger.total()} side effects,", ", ".join(f"{found[name]} {name}" for name in SURVIVED))
    for name in broken:
        print(f"  {name}: {found[name]}")
    return not any(found[name] for name in broken)


def judge(api, thread, talks, stuck, ledger, sabotage):
    found, stored = Counter(runs=len(talks)), api.messages(thread)
    asked = [message["content"] for message in stored if message["role"] == "user"]
    found["accepted messages lost"] = sum(asked.count(text) != 1 for text, talk in talks.items() if talk.run_id)
    next_run = api.post_run("chat last", thread)
    found["stuck threads"] = stuck or next_run.status_code != 200 or not next_run.json()["success"]
    for message, talk in talks.items():
        (script, token), events = message.split(), talk.events
        resumed = [event for event in events if event.type == "execution_resumed"]
        told = [event.data["message"] for event in events if event.type == "message_created"]
        shown = text_of([event for event in events if not (sabotage and event in resumed)])
        found["clients with wrong text"] += (
            shown != "".join(words(script, token, step) for step in range(len(SCRIPTS[script]) + 1))
            or [each for each in told if each["run_id"] == talk.run_id]
            != [each for each in stored if each["run_id"] == talk.run_id]
            or len({event.id for event in events}) != len(events)
        )
        for result in (each for each in told if each["name"] in ("book", "refund")):
            found["calls with an unknown outcome"] += result["is_error"]
            found["results without their side effect"] += not (
                result["is_error"] or ledger[f"{result['name']}:{token}"]
            )
        found["runs recovered or handed over"] += any(event.data["reason"] == "recovered" for event in resumed)
        found["reconnects"] += talk.reconnects
    return found


# Timings, with no other load


def first(events, kind):
    return next(event for event in events if event.type == kind)


def lingering(api):
    """A run that sits in a tool."""
    with api.streaming("linger here") as events:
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
    with other.stream("GET", f"/runs/{owner.start('lecture now')['id']}/events") as response:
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


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--lease", type=float, default=2, help="seconds")
    parser.add_argument("--only", choices=["storm", "timings"])
    parser.add_argument("--sabotage", action="store_true", help="break each promise, to show that the checks notice")
    options, kept = parser.parse_args(), True
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    with ExitStack() as stack:
        cluster = Cluster(stack, options.lease, options.sabotage)
        if options.only != "timings":
            kept = storm(cluster, options.runs, options.seed, options.sabotage)
        if options.only != "storm":
            timings(cluster)
        tracebacks = [log.read_text() for log in cluster.folder.glob("replica-*.log") if "Traceback" in log.read_text()]
        print(*(text[text.index("Traceback") :][:4000] for text in tracebacks), sep="\n", end="", file=sys.stderr)
    sys.exit(0 if kept and not tracebacks else 1)


if __name__ == "__main__":
    main()
