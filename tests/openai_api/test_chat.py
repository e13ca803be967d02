"""Chat Completions, through OpenAI's SDK with strict validation."""

import base64
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from openai import APIError, AuthenticationError, BadRequestError, ConflictError, InternalServerError, NotFoundError
from openai.lib.streaming.chat import ChatCompletionStreamState
from pydantic import BaseModel

from tests.protocols.agents import refunds
from tests.support.service import ok

from .agents import PICK, assistant, sdk, threads_of, user

TOOLS = [{"type": "function", "function": PICK}]


@pytest.fixture(params=["whole", "streamed"])
def complete(request, openai):
    def complete(*messages, model="support", **fields):
        if request.param == "whole":
            return openai.chat.completions.create(model=model, messages=messages, **fields)

        state, usage, extension = ChatCompletionStreamState(), {"include_usage": True}, {}
        for chunk in openai.chat.completions.create(
            model=model, messages=messages, stream=True, stream_options=usage, **fields
        ):
            state.handle_chunk(chunk)
            extension |= chunk.model_extra
        return state.current_completion_snapshot.model_copy(update=extension)

    return complete


def said(completion):
    return completion.choices[0].message.content


def kept(completion):
    """As a client puts it into its history."""
    return completion.choices[0].message.to_dict()


def result(completion, content, index=0):
    return {"role": "tool", "tool_call_id": completion.choices[0].message.tool_calls[index].id, "content": content}


def test_models_are_the_agents(openai):
    assert {"support", "reporter"} <= {model.id for model in openai.models.list()}
    assert openai.models.retrieve("support").id == "support"


def test_the_agents_tools_run_on_the_server(complete, api):
    answer = complete(user("add"), temperature=0.2, max_tokens=50, seed=1, n=1, stop=None)
    choice = answer.choices[0]
    assert (said(answer), choice.finish_reason, choice.message.tool_calls) == ("Got 5.", "stop", None)
    assert choice.message.reasoning_content == "Time to report."
    assert answer.usage.total_tokens == ok(api.get("/usage"))["data"][0]["total_tokens"] > 0


def test_the_stream_helper(openai):
    with openai.chat.completions.stream(model="support", messages=[user("one two")]) as stream:
        assert [event.delta for event in stream if event.type == "content.delta" and event.delta] == [
            "Heard ",
            "one ",
            "two",
        ]
        assert said(stream.get_final_completion()) == "Heard one two"


def test_a_conversation_is_stored_once_and_keeps_what_its_tools_found(complete, api):
    history = [user("add")]
    for text in ("b", "c"):
        history += [kept(complete(*history)), user(text)]
    assert said(complete(*history)) == "Heard add|*|5|*|b|*|c"
    assert [thread["message_count"] for thread in threads_of(api)] == [8]
    assert ok(api.get("/threads"))["data"] == []


def test_a_housekeeping_call_does_not_enter_the_conversation(complete):
    history = [user("a"), kept(complete(user("a")))]
    complete(*history, user("Give this chat a title"))
    assert said(complete(*history, user("b"))) == "Heard a|*|b"


def test_whatever_a_client_does_to_its_history_the_model_sees_just_that(openai, api):
    rng, history = random.Random(1), []
    for turn in range(25):
        if history and rng.random() < 0.3:
            del history[2 * rng.randrange(len(history) // 2) :]
        if history and rng.random() < 0.3:
            at = rng.randrange(len(history))
            history[at] = {**history[at], "content": f"edit {turn}"}
        history.append(user(rng.choice("ab")))
        system = {"role": "system", "content": rng.choice("xy")}
        answer = openai.chat.completions.create(model="support", messages=[system, *history])
        assert said(answer) == "Heard " + "|".join(m["content"] if m["role"] == "user" else "*" for m in history)
        stored = api.messages(answer.treadle["thread_id"])
        history.append(assistant(said(answer)))
        assert [each["content"] for each in stored] == [each["content"] for each in history]


def test_what_a_run_found_out_is_not_shared_with_another_system_message(complete):
    first = complete({"role": "system", "content": "For Ann"}, user("add"))
    assert (
        said(complete({"role": "system", "content": "For Bob"}, user("add"), kept(first), user("b"))) == "Heard add|*|b"
    )


def test_a_system_message_only_adds_to_the_agents(complete):
    prompt = said(complete({"role": "system", "content": "Be a pirate."}, user("Hi"), model="prompt"))
    assert prompt.index("Be brief.") < prompt.index("Be a pirate.")


@pytest.mark.parametrize("tools_again", [TOOLS, None])
def test_the_callers_own_tool(complete, api, tools_again):
    asked = complete(user("pick"), tools=TOOLS)
    assert asked.choices[0].finish_reason == "tool_calls"
    history = [user("pick"), kept(asked), result(asked, "Monday")]
    answer = complete(*history, tools=tools_again)
    assert said(answer) == "Got Monday."
    runs = [ok(api.get(f"/runs/{run_id}")) for run_id in {asked.treadle["run_id"], answer.treadle["run_id"]}]
    assert sorted(run["status"] for run in runs) == (["completed"] if tools_again else ["cancelled", "completed"])
    assert asked.usage.total_tokens + answer.usage.total_tokens == sum(run["usage"]["total_tokens"] for run in runs)
    assert said(complete(*history[:2], result(asked, "Friday"), tools=TOOLS)) == "Got Friday."
    assert said(complete(*history, kept(answer), user("b"), tools=TOOLS)) == "Heard pick|*|Monday|*|b"


def test_calls_that_were_made_elsewhere(complete):
    made = {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": {"name": "refund"}}]}
    before = refunds.total()
    assert said(complete(user("a"), made, {"role": "tool", "tool_call_id": "1", "content": "x"})) == "Got x."
    assert "no result" in said(complete(user("a"), made, user("b")))
    assert refunds.total() == before


def test_one_call_at_a_time(complete):
    history, fields = [user("a")], {"model": "pair", "tools": TOOLS, "parallel_tool_calls": False}
    for number in (1, 2):
        asked = complete(*history, **fields)
        assert [call.function.arguments for call in asked.choices[0].message.tool_calls] == [f'{{"n":{number}}}']
        history += [kept(asked), result(asked, "ok")]
    assert said(complete(*history, **fields)) == "Both."


def test_tool_choice(complete):
    assert said(complete(user("a"), model="toolbox", tools=TOOLS)) == "Offered: ['add', 'pick_date']"
    assert said(complete(user("a"), model="toolbox", tools=TOOLS, tool_choice="none")) == "Offered: []"
    named = {"type": "function", "function": {"name": "pick_date"}}
    assert complete(user("pick"), tools=TOOLS, tool_choice=named).choices[0].finish_reason == "tool_calls"
    with pytest.raises(APIError, match="without calling"):
        complete(user("a"), tools=TOOLS, tool_choice="required")


@pytest.mark.parametrize(("reply", "count"), [("Approve.", 1), ("deny", 0), ("do not approve", 0), ("yes", 0)])
def test_only_the_word_approve_approves(complete, reply, count):
    asked = complete(user("refund"))
    assert 'refund({"order":7})' in said(asked)
    assert asked.treadle["pause"]["pending"][0]["tool_name"] == "refund"
    answer = complete(user("refund"), kept(asked), user(reply))
    assert ("refunded 7" if count else "denied") in said(answer)
    assert said(complete(user("refund"), kept(asked), user("approve"))) == said(answer)
    assert refunds[asked.treadle["thread_id"]] == count


def test_an_approval_through_the_native_route(complete, api):
    asked = complete(user("refund"))
    call_id = asked.treadle["pause"]["pending"][0]["tool_call_id"]
    ok(api.decide(asked.treadle["run_id"], {"tool_call_id": call_id, "action": "approve"}))
    assert said(complete(user("refund"), kept(asked), user("b"))) == "Heard refund|*|refunded 7|*|b"


def test_a_call_and_an_approval_come_in_turn(complete):
    history = [user("refund and pick")]
    asked = complete(*history, tools=TOOLS)
    history += [kept(asked), result(asked, "Monday")]
    history += [kept(complete(*history, tools=TOOLS)), user("approve")]
    assert sorted(said(complete(*history, tools=TOOLS))[4:-1].split(" and ")) == ["Monday", "refunded 7"]


def test_a_tools_pause_is_continued_by_the_next_message(complete):
    paused = complete(user("hold"))
    assert said(paused).startswith("Check with the bank.")
    answer = complete(user("hold"), kept(paused), user("done"))
    assert said(answer).endswith("|done")
    assert answer.treadle["run_id"] == paused.treadle["run_id"]


def test_text_that_is_said_again_is_sent_once(complete):
    assert said(complete(user("a"), model="echoing")) == "One two three"


def test_text_that_is_taken_back_ends_the_stream_and_a_repeat_gets_the_same_runs_answer(openai, api):
    shown = []
    with pytest.raises(APIError) as raised:
        for chunk in openai.chat.completions.create(model="support", messages=[user("stumble")], stream=True):
            shown.append(chunk.choices[0].delta.content or "")
    assert (raised.value.code, "".join(shown)) == ("answer_retracted", "A false start")
    again = openai.chat.completions.create(model="support", messages=[user("stumble")], stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in again) == "Heard stumble"
    assert len(threads_of(api)) == 1


def test_an_answer_that_middleware_turns_down_is_never_sent(complete):
    assert said(complete(user("a"), model="checked")) == "Final."


def test_guards_see_the_whole_history_and_a_refused_message_bars_no_other(complete):
    for history in ([user("secret")], [user("secret"), assistant("Hm"), user("b")]):
        with pytest.raises(BadRequestError, match="No secrets"):
            complete(*history, model="checked")
    assert said(complete(user("secret"), user("b"), model="checked")) == "Final."


def test_structured_output(openai):
    class Sum(BaseModel):
        total: int

    request = {"model": "counter", "messages": [user("a")], "response_format": Sum}
    assert openai.chat.completions.parse(**request).choices[0].message.parsed == Sum(total=5)
    with openai.chat.completions.stream(**request) as stream:
        assert said(stream.get_final_completion()) == '{"total": 5}'


def test_sources_events_and_files(complete, api):
    answer = complete(user("a"), model="reporter")
    assert said(answer) == "Let me look.\n\nIt is sunny."
    cited = answer.choices[0].message.annotations[0].url_citation
    assert (cited.url, said(answer)[cited.start_index : cited.end_index]) == ("https://example.com/sun", "It is sunny.")
    assert [event["data"] for event in answer.treadle["events"]] == [{"name": "stage", "data": {"done": 1}}]
    assert api.get(complete(user("export")).treadle["files"][0]["url"]).text == "figures"


def test_a_file_is_stored_once(complete, api):
    file = {"filename": "notes.txt", "file_data": base64.b64encode(b"the figures").decode()}
    question = user([{"type": "text", "text": "Read"}, {"type": "file", "file": file}])
    first = complete(question)
    assert "the figures" in said(first)
    stored = api.messages(complete(question, kept(first), user("b")).treadle["thread_id"])
    assert [each["filename"] for message in stored for each in message["attachments"]] == ["notes.txt"]
    assert len(threads_of(api)) == 1


def test_a_cut_answer_says_so(complete):
    assert complete(user("a"), model="terse").choices[0].finish_reason == "length"


def test_equal_requests_are_separate_unless_they_are_retries(complete):
    def run_id(**headers):
        return complete(user("a"), extra_headers=headers).treadle["run_id"]

    assert run_id() != (second := run_id())
    assert run_id(**{"x-stainless-retry-count": "1"}) == second
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: run_id(**{"Idempotency-Key": "1"}), range(4)))) == 1
    with pytest.raises(ConflictError):
        complete(user("b"), extra_headers={"Idempotency-Key": "1"})


def test_rival_turns_each_get_their_own_answer(complete):
    history = [user("a"), kept(complete(user("a")))]
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda text: said(complete(*history, user(text))), "wxyz"))
    assert answers == [f"Heard a|*|{text}" for text in "wxyz"]


def test_a_failed_run_is_not_retried_by_the_sdk(api):
    with sdk(api, max_retries=2) as openai, pytest.raises(InternalServerError) as raised:
        openai.chat.completions.create(model="support", messages=[user("fail")])
    assert (raised.value.code, len(threads_of(api))) == ("provider_rejected", 1)


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"n": 2}, "n"),
        ({"logprobs": True}, "logprobs"),
        ({"stop": ["\n"]}, "stop"),
        ({"mesages": []}, "mesages"),
        ({"messages": []}, "messages"),
        ({"messages": [user("")]}, "messages"),
        ({"messages": [user("a"), assistant("b")]}, "messages"),
        ({"messages": [user(7)]}, "messages.0.content"),
        ({"messages": [{"role": "robot"}]}, "messages.0.role"),
        ({"messages": [{"role": "tool", "tool_call_id": "1", "content": "a"}]}, "messages"),
        ({"messages": [user([{"type": "image_url", "image_url": {"url": "http://127.0.0.1:9/a.png"}}])]}, "messages"),
        ({"tools": [{"type": "custom"}]}, "tools.0.type"),
        ({"tools": [{"type": "function", "function": {"name": "a b"}}]}, "tools.0.name"),
        ({"tools": [{"type": "function", "function": {"name": "add"}}]}, "tools"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"response_format": {"type": "json_schema"}}, "response_format.schema"),
    ],
)
def test_bad_input_names_its_field_and_stores_nothing(openai, api, fields, param):
    with pytest.raises(BadRequestError) as raised:
        openai.chat.completions.create(model="support", messages=[user("a")], extra_body=fields)
    assert (raised.value.param, raised.value.type) == (param, "invalid_request_error")
    assert threads_of(api) == []


def test_other_errors_have_openais_shape_too(openai, api):
    with pytest.raises(NotFoundError) as raised:
        openai.chat.completions.create(model="gpt", messages=[user("a")])
    assert (raised.value.param, raised.value.code) == ("model", "model_not_found")
    with sdk(api, api_key="wrong") as stranger, pytest.raises(AuthenticationError) as raised:
        stranger.models.list()
    assert raised.value.code == "unauthorized"
    assert ok(api.post("/v1/embeddings"), 404)["error"]["code"] == "not_found"
