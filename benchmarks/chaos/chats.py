"""Clients that chat through the storm, and what must hold for them."""

import random
import sys
from collections import Counter

from tests.support.persistent import Conversation
from tests.support.service import text_of

from .model import SCRIPTS, words

TURNS = 5


def converse(cluster, thread, seed):
    """The thread's conversations, by their message; and whether it got stuck."""
    dice, talks = random.Random(f"{seed} {thread}"), {}
    for turn in range(TURNS):
        message = f"{dice.choice(['chat', 'book', 'delegate', 'refund'])} {thread}-{turn}"
        talks[message] = talk = Conversation(thread, message, agent="clerk")
        try:
            talk.finish(lambda: dice.choice(cluster.clients))
        except AssertionError as error:
            print(f"{message}: {error}", file=sys.stderr)
            return talks, True
    return talks, False


def judge(api, thread, talks, stuck, ledger):
    found, stored = Counter(runs=len(talks)), api.messages(thread)
    asked = [message["content"] for message in stored if message["role"] == "user"]
    found["accepted messages lost"] = sum(asked.count(text) != 1 for text, talk in talks.items() if talk.run_id)
    next_run = api.post_run("chat last", thread, agent="clerk")
    found["stuck threads"] = stuck or next_run.status_code != 200 or not next_run.json()["success"]
    for message, talk in talks.items():
        (script, token), events = message.split(), talk.events
        resumed = [event for event in events if event.type == "execution_resumed"]
        told = [event.data["message"] for event in events if event.type == "message_created"]
        found["clients with wrong text"] += (
            text_of(events) != "".join(words(script, token, step) for step in range(len(SCRIPTS[script]) + 1))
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
