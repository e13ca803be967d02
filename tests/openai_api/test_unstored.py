"""`store: false`."""

from datetime import timedelta

import pytest
from openai import BadRequestError

from tests.protocols.agents import support
from tests.support.servers import wait_until
from tests.support.service import ok
from treadle.testing import skip_time

from .agents import assistant, sdk, threads_of, user


def test_an_unstored_conversation_is_deleted_once_it_is_idle_and_takes_no_stored_one_along(serve, database_url):
    api = serve(support())
    with sdk(api) as openai:

        def chat(*messages, **fields):
            return openai.chat.completions.create(model="support", messages=messages, **fields)

        kept = openai.responses.create(model="support", input="kept")
        aside = openai.responses.create(model="support", input="secret 1", previous_response_id=kept.id, store=False)
        assert aside.output_text == "Heard kept|*|secret 1"
        compacted = openai.responses.compact(model="support", input="compacted").output[0].to_dict()
        openai.responses.create(model="support", input=[compacted, user("secret 2")], store=False)
        chat(user("refund"), store=False)
        chat(user("add"), store=False)
        later = chat(user("add"), assistant("Got 5."), user("later"))
        assert later.choices[0].message.content == "Heard add|*|5|*|later"
        spent = ok(api.get("/usage"))["data"]

        with skip_time() as clock:
            clock.advance(timedelta(minutes=61))
            serve(support())  # a replica sweeps as it starts
            wait_until(lambda: len(threads_of(api)) == 3, "the unstored threads to go")
        asked = [m["content"] for thread in threads_of(api) for m in api.messages(thread["id"]) if m["role"] == "user"]
        assert sorted(asked) == ["add", "compacted", "kept", "later"]
        assert openai.responses.retrieve(kept.id) == kept
        assert ok(api.get(f"/runs/{aside.treadle['run_id']}"), 404)
        assert ok(api.get("/usage"))["data"] == spent


def test_an_approval_must_be_stored_like_the_request_that_it_continues(openai):
    asked = openai.responses.create(model="support", input="refund", store=False)
    history = [user("refund"), assistant(asked.output_text), user("approve")]
    with pytest.raises(BadRequestError) as raised:
        openai.responses.create(model="support", input=history)
    assert raised.value.param == "store"
    assert openai.responses.create(model="support", input=history, store=False).output_text == "Got refunded 7."
