"""Search through the HTTP API: python -m benchmarks.search {quality,speed,cost} FOLDER

FOLDER holds SciFact as `documents.jsonl.xz` (id, text) and `queries.jsonl` (query, relevant).
Needs Linux, the development dependencies, PostgreSQL and MariaDB.
"""

import argparse
import json
import lzma
import math
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import mean, median, quantiles

import psutil

from benchmarks.wide.meter import expect
from benchmarks.wide.model import words
from benchmarks.wide.stage import ROOT, STORES, Service, Stage, database_url, stage
from tests.support.databases import pgvector_server
from tests.support.servers import scratch_folder
from tests.support.service import Client, Replica, ok, text_of

DOCUMENTS, SEARCH = "/knowledge/papers/documents", "/knowledge/papers/search"
ROUND_SECONDS = 2.2  # after which the server has indexed what came before


@contextmanager
def service(on: Stage, store: str, options: argparse.Namespace, **environment: str) -> Iterator[Service]:
    data = on.new_data(store)
    environment |= {"TREADLE_DATABASE_URL": database_url(data), "TREADLE_EMBEDDING_MODEL": options.model}
    agents = Path(__file__).with_name("agents.py")
    with scratch_folder() as folder, Replica(folder, agents, PYTHONPATH=ROOT, **environment) as replica:
        yield Service(replica.client, psutil.Process(replica.process.pid), data)


def corpus(folder: Path) -> tuple[list[dict], list[dict]]:
    with lzma.open(folder / "documents.jsonl.xz", "rt") as documents, (folder / "queries.jsonl").open() as queries:
        return list(map(json.loads, documents)), list(map(json.loads, queries))


def cpu(served: Service) -> float:
    return sum(served.process.cpu_times()[:2])


def wait_until_ready(api: Client) -> None:
    while (base := ok(api.get("/knowledge"))["data"][0])["ready"] < base["documents"]:
        time.sleep(1)


def quality(on: Stage, store: str, options: argparse.Namespace) -> str:
    """nDCG@10, where a document counts at the rank of its best passage."""
    documents, queries = corpus(options.folder)

    def gain(ranks: list[int] | range) -> float:
        return sum(1 / math.log2(rank + 2) for rank in ranks if rank < 10)

    def ndcg(api: Client, query: dict) -> float:
        passages = ok(api.get(SEARCH, params={"q": query["query"], "limit": 30}))["data"]
        found = dict.fromkeys(passage["document_id"] for passage in passages)
        ranks = [rank for rank, each in enumerate(found) if each in query["relevant"]]
        return gain(ranks) / gain(range(len(query["relevant"])))

    with service(on, store, options, WITH_BASE="1") as served:
        for document in documents:
            ok(served.api.post(DOCUMENTS, json={"title": "Abstract", **document}), 201)
        wait_until_ready(served.api)
        return f"nDCG@10 {mean(ndcg(served.api, query) for query in queries):.3f} over {len(queries)} queries"


def speed(on: Stage, store: str, options: argparse.Namespace) -> str:
    """One user's messages, or one base's passages, each made of sentences that are drawn from the abstracts."""
    (documents, queries), chance = corpus(options.folder), random.Random(0)
    sentences = [f"{each}." for document in documents for each in document["text"].split(". ") if len(each) < 300]

    def passage(least: int) -> str:
        text = ""
        while len(text) < least:
            text += f" {chance.choice(sentences)}"
        return text

    with service(on, store, options, WITH_BASE="1") as served:
        api, began = served.api, time.monotonic()
        for _ in range(options.passages // 500):
            if options.messages:
                ok(api.post("/threads", json={"messages": [{"content": passage(200)} for _ in range(500)]}), 201)
            else:  # each section is too long to share a passage with the next
                text = "\n".join(f"#{passage(1250)}" for _ in range(500))
                ok(api.post(DOCUMENTS, json={"title": "Sentences", "text": text}), 201)
        path = "/search" if options.messages else SEARCH
        wait_until_ready(api)
        while served.process.cpu_percent(ROUND_SECONDS) > 5:  # until the indexing is over
            pass
        filled, times = time.monotonic() - began, []
        cpu_before = cpu(served)
        for query in queries[:300]:
            began = time.monotonic()
            expect(len(ok(api.get(path, params={"q": query["query"]}))["data"]), 10)
            times.append((time.monotonic() - began) * 1000)
        cpu_ms = (cpu(served) - cpu_before) * 1000 / len(times)
        memory = served.process.memory_info().rss / 2**20
    spread = f"median {median(times):.0f} ms, 95th percentile {quantiles(times, n=20)[-1]:.0f} ms"
    return f"{spread}; {cpu_ms:.1f} ms of CPU; stored and indexed in {filled:.0f} s; {memory:.0f} MB"


def cost(on: Stage, store: str, options: argparse.Namespace) -> str:
    """The service's CPU for a streamed answer of 200 different words, with all that it does in the background."""
    runs, answer = 1000, words(200)

    with service(on, store, options) as indexing, service(on, store, options, WITHOUT_SEARCH="1") as baseline:
        both = indexing, baseline
        for count in (100, runs):  # the first round warms them up
            before = list(map(cpu, both))
            for _ in range(count):
                for served in both:
                    expect(text_of(served.api.streamed("do say 200")), answer)
            time.sleep(ROUND_SECONDS)
        own, base = ((cpu(served) - start) * 1000 / runs for served, start in zip(both, before, strict=True))
    return f"{own:.2f} ms of CPU a run, and {base:.2f} ms without search: {own / base - 1:+.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=(measures := {each.__name__: each for each in (quality, speed, cost)}))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--stores", nargs="+", choices=STORES, default=["PostgreSQL"])
    parser.add_argument("--model", default="", help="an embedding model, such as local:all-MiniLM-L6-v2")
    parser.add_argument("--pgvector", action="store_true", help="use the PostgreSQL in TREADLE_TEST_PGVECTOR")
    parser.add_argument("--passages", type=int, default=100_000, help="for speed")
    parser.add_argument("--messages", action="store_true", help="for speed: short messages, and not documents")
    options = parser.parse_args()
    server = pgvector_server(durable=True) if options.pgvector else None  # before the stage clears the environment
    with stage() as on:
        if server:
            on.postgres = on.stack.enter_context(server)
        for store in options.stores:
            print(f"{store}: {measures[options.measure](on, store, options)}", flush=True)


if __name__ == "__main__":
    main()
