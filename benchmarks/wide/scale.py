"""Listing and searching on PostgreSQL, where one user has 100,000 threads and a million messages."""

from tests.support.service import Client, ok

from .interfaces import Job
from .meter import Cost, expect, measure, table
from .stage import Service, Stage, database_url

THREADS, MESSAGES, PAGE = 100_000, 10, 50

# Copies of one thread, since the API would take minutes. They are all newer than the threads that searches look for.
MULTIPLY = f"""
    CREATE TEMP VIEW copies AS
        SELECT n, uid AS source, 'copy_' || lpad(n::text, 6, '0') AS copy, 'about ' || md5(n::text) AS name
        FROM treadle_threads, generate_series(1, {THREADS}) n WHERE id = 'pattern';
    INSERT INTO treadle_threads
        SELECT (jsonb_populate_record(t, jsonb_build_object(
            'uid', copy, 'id', copy, 'title', to_json(name)::text, 'folded_title', name, 'updated_at', updated_at + n
        ))).* FROM treadle_threads t JOIN copies ON uid = source;
    INSERT INTO treadle_thread_tags SELECT copy, tag FROM treadle_thread_tags JOIN copies ON thread_uid = source;
    INSERT INTO treadle_messages (transcript, sequence, id, body)
        SELECT copy, sequence, id, body FROM copies,
        LATERAL (SELECT * FROM treadle_messages WHERE transcript = source LIMIT {MESSAGES}) its;
    ANALYZE;
"""


def fill(api: Client) -> None:
    long = {"id": "long", "title": "The needle", "metadata": {"kind": "rare"}}
    ok(api.post("/threads", json=long | {"messages": Job("", history=2000).earlier()}), 201)
    short = [{"content": f"Message {number}"} for number in range(MESSAGES)]
    ok(api.post("/threads", json={"id": "pattern", "metadata": {"kind": "common"}, "messages": short}), 201)


def cost(service: Service, path: str, count: int) -> Cost:
    return measure(service.process, lambda: lambda: expect(len(ok(service.api.get(path))["data"]), count))


def listing(on: Stage) -> str:
    with on.new_service("PostgreSQL") as service:
        fill(api := service.api)
        on.postgres.sql(MULTIPLY, database_url(service.settings).rpartition("/")[2])
        page = ok(api.get("/threads?limit=1000"))
        for _ in range(9):
            page = ok(api.get(f"/threads?limit=1000&cursor={page['next_cursor']}"))
        requests = {
            "The newest threads": ("/threads", PAGE),
            "Those after the first 10,000": (f"/threads?cursor={page['next_cursor']}", PAGE),
            "By metadata that all have": ("/threads?metadata.kind=common", PAGE),
            "By metadata that only the oldest has": ("/threads?metadata.kind=rare", 1),
            "By a word in every title": ("/threads?q=about", PAGE),
            "By a word in only the oldest title": ("/threads?q=needle", 1),
            "A short thread's messages": ("/threads/copy_050000/messages", MESSAGES),
            "The last 50 of 2,000 messages": ("/threads/long/messages?order=desc", PAGE),
        }
        rows = [[label, cost(service, *asked)] for label, asked in requests.items()]
    return table(f"Among {THREADS:,} threads and {THREADS * MESSAGES:,} messages", ["PostgreSQL"], rows)
