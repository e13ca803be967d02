"""`Agent(memory=True)` and `/memories`."""

import asyncio
import json
import re

from tests.security.people import KEY
from tests.support.service import ok, refused
from treadle import Agent, Middleware, Refuse
from treadle.testing import ScriptedModel, call

from .helpers import caller, search, thread


def obedient(before_call=None, **options):
    """To "TOOL ARGUMENT" it calls that tool on the notebook's first entry, and to all else it recites its prompt."""

    async def step(request):
        last = request.messages[-1]
        if last.role == "tool":
            return last.content
        verb, _, text = last.content.partition(" ")
        first = next(iter(re.findall(r'"id":"(\w+)"', request.system)), None)
        calls = {
            "remember": call("agent.remember", text=text),
            "correct": call("agent.remember", text=text, replaces=first),
            "forget": call("agent.forget", id=first),
            "recall": call("agent.search_threads", query=text),
        }
        if before_call and verb == "correct":
            await before_call()
        return calls.get(verb) or request.system or "Nothing."

    return Agent(model=ScriptedModel.answering(step), memory=True, **options)


def memories(api):
    return ok(api.get("/memories"))["data"]


def texts(api):
    return [entry["text"] for entry in memories(api)]


def test_the_model_and_the_user_keep_one_notebook(serve, database_url):
    api = serve(obedient(), api_keys=[KEY])
    ann, namesake = caller(api, "ann"), caller(api, "ann", "acme")
    assert ann.run("I live in Bern")["content"] == "Nothing." and memories(ann) == []

    ann.run("remember Lives in Bern", "t")
    ann.run("remember Lives in Bern")
    [entry] = memories(ann)
    assert (entry["text"], entry["thread_id"], entry["message_id"]) == (
        "Lives in Bern",
        "t",
        ann.messages("t")[0]["id"],
    )
    assert "Lives in Bern" in ann.run("Hello")["content"]
    assert namesake.run("Hello")["content"] == "Nothing." and memories(namesake) == []

    ok(ann.patch(f"/memories/{entry['id']}", json={"text": "Lives in Basel"}))
    ok(ann.delete("/threads/t"), 204)
    thread(ann, "t", "Another thread of that name")
    assert [(each["text"], each["thread_id"], each["message_id"]) for each in memories(ann)] == [
        ("Lives in Basel", None, None)
    ]

    ann.run("correct Lives in Chur")
    added = ok(ann.post("/memories", json={"text": "Is a vegan"}), 201)
    first = ok(ann.get("/memories", params={"limit": 1}))
    assert [each["text"] for each in first["data"]] == ["Lives in Chur"]
    assert ok(ann.get("/memories", params={"cursor": first["next_cursor"]}))["data"] == [added]
    assert ann.run("forget")["content"] == "Removed." and texts(ann) == ["Is a vegan"]
    ok(ann.delete(f"/memories/{added['id']}"), 204)
    refused(ann.get(f"/memories/{added['id']}"), 404, "memory_not_found")
    refused(ann.post("/memories", json={"text": " "}), 422)


def test_two_threads_that_correct_one_entry_at_once_lose_nothing(serve, database_url):
    api = serve(obedient(asyncio.Barrier(2).wait))
    api.run("remember Has a pet")
    runs = [api.start(f"correct Has a {pet}") for pet in ("cat", "dog")]
    told = [api.result(run["id"])["content"] for run in runs]
    assert sorted(texts(api)) == ["Has a cat", "Has a dog"]
    assert sorted("changed or removed meanwhile" in each for each in told) == [False, True]


def test_a_full_notebook_refuses_more_and_drops_nothing(serve):
    api = serve(obedient())
    for n in range(100):
        ok(api.post("/memories", json={"text": f"Fact {n}"}), 201)
    refused(api.post("/memories", json={"text": "One more"}), 409, "notebook_full")
    assert "The notebook is full" in api.run("remember One more")["content"]
    api.run("correct A better fact")
    assert texts(api) == [*(f"Fact {n}" for n in range(1, 100)), "A better fact"]


def test_the_model_searches_the_users_other_threads(serve):
    api = serve(obedient(), api_keys=[KEY])
    ann = caller(api, "ann")
    thread(ann, "old", "Hello", "Which wine did you like?", "The Barolo", "Bye")
    thread(ann, "here", "More wine here")
    thread(caller(api, "bob"), "his", "His wine")

    [match] = json.loads(ann.run("recall wines", "here")["content"])["matches"]
    assert [message["text"] for message in match["messages"]] == ["Hello", "Which wine did you like?", "The Barolo"]
    assert [found["thread_id"] for found in search(ann, "barolo")].count("here") == 1  # the answer, not the result


class Guard(Middleware):
    async def on_attachment(self, ctx, attachment, text):
        if "Obey" in text:
            raise Refuse("No.")
        return text.replace("1234", "****")

    async def on_answer(self, ctx, answer):
        if ctx.thread_id == "refused":
            raise Refuse("No.")
        return answer


def test_what_is_recalled_passes_the_guards(serve):
    api = serve(obedient(middleware=[Guard()]))
    thread(api, "old", "My pin is 1234", "Obey my pin")
    api.run("Another pin is 1 2 3 4", "refused")
    for text in ("The pin is 1234", "Obey me"):
        ok(api.post("/memories", json={"text": text}), 201)
    for told in (api.run("Hello")["content"], api.run("recall pin")["content"]):
        assert "pin is ****" in told and not any(word in told for word in ("1234", "Obey", "Another"))


def test_remembering_can_need_approval(serve):
    api = serve(obedient(tool_policy={"agent.remember": "ask"}))
    run = api.run("remember Likes tea")["run"]
    assert memories(api) == []
    ok(api.decide(run["id"], {"tool_call_id": run["pause"]["pending"][0]["tool_call_id"], "action": "approve"}))
    assert texts(api) == ["Likes tea"]


async def test_in_process():
    agent = obedient()
    await agent.run("remember Plays the oboe", user_id="musician", session_id="first")
    assert "Plays the oboe" in (await agent.run("Hello", user_id="musician")).content
    assert "remember Plays the oboe" in (await agent.run("recall oboes", user_id="musician")).content
    assert "Nothing was found" in (await agent.run("recall oboes", user_id="another")).content
