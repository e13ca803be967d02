"""Callers, a look into the database, and an embedding model."""

import threading
from contextlib import contextmanager

from fastapi import FastAPI, HTTPException
from sqlalchemy import select

from tests.security.people import KEY, bearer
from tests.support.databases import on_database
from tests.support.service import Client, ok, serving
from treadle import Agent
from treadle.store.tables import metadata
from treadle.testing import ScriptedModel


def quiet(**options):
    return Agent(model=ScriptedModel.answering(lambda _: "Noted."), **options)


def caller(api, user=None, tenant=None):
    named = {"X-User-Id": user, "X-Tenant-Id": tenant}
    return Client(api.url, headers=bearer(KEY) | {name: value for name, value in named.items() if value})


def thread(api, thread_id, *texts):
    """The ids of its messages."""
    ok(api.post("/threads", json={"id": thread_id, "messages": [{"content": text} for text in texts]}), 201)
    return [message["id"] for message in api.messages(thread_id)]


def search(api, q, **more):
    return ok(api.get("/search", params={"q": q, **more}))["data"]


def found(api, q, **more):
    return [(match["thread_id"], match["snippet"]) for match in search(api, q, **more)]


def add(api, text, **more):
    """A document, to the base "handbook"."""
    return ok(api.post("/knowledge/handbook/documents", json={"title": "Untitled", "text": text, **more}), 201)


def passages(api, q):
    return ok(api.get("/knowledge/handbook/search", params={"q": q}))["data"]


def rows(url, table):
    async def read(database):
        async with database.read() as db:
            return await db.all(select(metadata.tables[f"treadle_{table}"]))

    return on_database(url, read)


class Thesaurus:
    """An embedding model that knows what three topics are about. The model "reversed" lists them the other way."""

    TOPICS = {"car", "automobile"}, {"dog", "puppy"}, {"rain", "drizzle"}

    def __init__(self):
        self.is_down, self.gate = False, threading.Event()
        self.gate.set()

    def embed(self, body: dict):
        if self.is_down or any("poison" in text for text in body["input"]):
            raise HTTPException(503 if self.is_down else 400)
        self.gate.wait(60)
        topics = self.TOPICS[::-1] if body["model"] == "reversed" else self.TOPICS
        vectors = [[len(topic & set(text.split())) for topic in topics] + [0.1] for text in body["input"]]
        data = [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)][::-1]
        return {"data": data, "usage": {"prompt_tokens": sum(len(text.split()) for text in body["input"])}}


@contextmanager
def thesaurus_server():
    app, model = FastAPI(), Thesaurus()
    app.post("/v1/embeddings")(model.embed)
    with serving(app) as client:
        model.url = f"{client.url}/v1"
        yield model
