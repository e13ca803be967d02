"""Faults in a seeded order while clients work, and then the reckoning."""

import itertools
import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait

from . import chats, orders
from .sabotage import sabotage

CLIENTS = 16
SURVIVED = ("workflows", "webhooks", "runs recovered or handed over", "reconnects", "calls with an unknown outcome")
BROKEN = (
    "accepted messages lost",
    "side effects repeated",
    "stuck threads",
    "clients with wrong text",
    "results without their side effect",
    "requests that the model refused",
    *orders.BROKEN,
)


def storm(cluster, runs, seed, is_sabotaged):
    """Whether every promise was kept; or, if they are sabotaged, whether every check noticed."""
    dice, faults, kinds = random.Random(seed), Counter(), list(cluster.faults)
    schedule = itertools.chain.from_iterable(dice.sample(kinds, len(kinds)) for _ in itertools.count())
    started, pool, chatting, ordering = time.monotonic(), ThreadPoolExecutor(CLIENTS), {}, {}
    try:
        for n in range(-(-runs // chats.TURNS)):
            chatting[f"t{n}"] = pool.submit(chats.converse, cluster, f"t{n}", seed)
            if n % 2 == 0:
                ordering[f"o{n}"] = pool.submit(orders.order, cluster, f"o{n}", seed)
        clients = [*chatting.values(), *ordering.values()]
        while wait(clients, timeout=dice.uniform(1, 2)).not_done:
            cluster.faults[fault := next(schedule)](dice)
            faults[fault] += 1
            done = sum(each.done() for each in clients)
            print(f"{time.monotonic() - started:4.0f} s, {done} of {len(clients)} threads: {fault}", file=sys.stderr)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    seconds, api, found = time.monotonic() - started, cluster.clients[0], Counter()
    for future in ordering.values():
        future.result()
    orders.eventually(lambda: all(orders.is_over(api, thread) for thread in ordering))
    ordered = [*ordering, *(sabotage(cluster, chatting["t0"].result()[0]) if is_sabotaged else ())]

    for thread in ordered:
        found += orders.judge(api, thread)
    found += orders.judge_webhooks(api, [*ordering, *chatting], cluster.receiver)
    ledger = Counter(cluster.ledger.read_text().split())
    found["side effects repeated"] = sum(times - 1 for times in ledger.values())
    for effect in ledger - Counter(ledger.keys()):
        print(f"{effect} was repeated", file=sys.stderr)
    for thread, future in chatting.items():
        found += chats.judge(api, thread, *future.result(), ledger)
    found["requests that the model refused"] = len(cluster.model.rejections)

    print(f"seed {seed}, lease {cluster.lease:g} s: {found['runs']} chat runs in {seconds:.0f} s")
    print("  faults:", ", ".join(f"{faults[kind]} {kind}" for kind in kinds))
    print(f"  {ledger.total()} side effects,", ", ".join(f"{found[name]} {name}" for name in SURVIVED))
    for name in BROKEN:
        print(f"  {name}: {found[name]}{' (the sabotage went unnoticed)' * (is_sabotaged and not found[name])}")
    return all(bool(found[name]) == is_sabotaged for name in BROKEN)
