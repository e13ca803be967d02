"""A strict model provider on loopback, which speaks Chat Completions, Responses and Anthropic Messages.

    with MockProvider(call("add", a=1, b=2), Reply("It is 3.", reasoning="I added.")) as mock:
        agent = Agent(model=mock.model("anthropic"), tools=[add])
        ...
        assert mock.requests[-1].messages[-1].content == "3"
        assert not mock.rejections

Each accepted request takes the next step. Give steps to the constructor, or later to `mock.script(...)`. When none is
left, `mock.default` answers; it is a step too. A step is the same in every format:

    "text"                            streamed word by word, `mock.delay` seconds apart
    call(...), or a list of them      tool calls; a string as `ToolCall.arguments` is sent as it is
    Reply(...)                        text, reasoning (signed or sealed), calls, finish and usage together
    Fail(429, retry_after=1)          an error status
    Cut("some text", after=2)         a stream that ends cleanly after that many words; `abrupt=True` drops the
                                      connection instead, and `error="..."` ends it with an error frame
    Raw(body, status, content_type)   these bytes, such as a recording; a list is sent piece by piece
    lambda request: step              decided from the `Received` request, on the server's thread

A request that a real provider would refuse gets a 400, uses up no step, and adds its reason to `mock.rejections`.
`mock.requests` has the accepted ones. Set `mock.context_chars` to have longer conversations overflow, or
`mock.accepts_media = False` to have files refused; neither counts as a rejection.

For another process, pass `mock.env` and name a model from `MODEL_NAMES`.
"""

import hashlib
import json
import re
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, pairwise

from treadle.core.messages import Message, ToolCall
from treadle.core.models import Reply
from treadle.providers import Anthropic, OpenAIChat, OpenAIResponses

KEY = "mock-secret-key"
MODEL_NAMES = {"chat": "openai-chat:mock", "responses": "openai:mock", "anthropic": "anthropic:mock"}
FORMATS = tuple(MODEL_NAMES)


@dataclass
class Fail:
    status: int = 500
    message: str = "The mock was told to fail."
    retry_after: object = None


@dataclass
class Cut:
    text: str = "This answer never gets to its end"
    after: int = 3
    abrupt: bool = False
    error: str | None = None


@dataclass
class Raw:
    body: str | bytes | list[bytes]
    status: int = 200
    content_type: str = "text/event-stream"
    headers: dict = field(default_factory=dict)


@dataclass
class Received:
    """A request: as it came, in `body` and `headers`, and in words that do not depend on its format."""

    format: str
    path: str
    body: dict
    headers: dict
    system: str = ""
    messages: list[Message] = field(default_factory=list)  # `reasoning` is set where it was sent back
    tools: list[str] = field(default_factory=list)  # as named on the wire
    media: list[str] = field(default_factory=list)  # the type of each part that is a file

    @property
    def allow_tool_calls(self):
        return self.body.get("tool_choice") not in ("none", {"type": "none"})


class MockProvider:
    def __init__(self, *steps, default="Hello from the mock.", delay=0):
        self.default, self.delay = default, delay
        self.context_chars, self.accepts_media = None, True
        self.requests, self.rejections = [], []
        self._steps = deque(steps)

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.mock = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def script(self, *steps):
        self._steps.extend(steps)

    def model(self, format="chat", name="mock", **options):
        provider = {"chat": OpenAIChat, "responses": OpenAIResponses, "anthropic": Anthropic}[format]
        base_url = self.url if format == "anthropic" else f"{self.url}/v1"
        return provider(name, **{"base_url": base_url, "api_key": KEY, **options})

    @property
    def env(self):
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": KEY,
            "TREADLE_MODEL": MODEL_NAMES["chat"],
        }

    def _step_for(self, request, read):
        try:
            read(request)
            _check_conversation(request)
        except (_Rejected, LookupError, TypeError, ValueError, AttributeError) as error:
            self.rejections.append(f"{request.format}: {error if isinstance(error, _Rejected) else repr(error)}")
            return Fail(400, self.rejections[-1])
        if self.context_chars and sum(len(message.content) for message in request.messages) > self.context_chars:
            return Fail(400, "prompt is too long for this model's maximum context length")
        if request.media and not self.accepts_media:
            return Fail(400, f"This model does not support {request.media[0]} input.")
        self.requests.append(request)
        try:
            step = self._steps.popleft()
        except IndexError:
            step = self.default
        return step(request) if callable(step) else step


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if not (route := _ROUTES.get(self.path.partition("?")[0])):
            self.send(Raw('{"error": "There is no such path."}', 404, "application/json"))
            return
        format, read, write = route
        request = Received(format, self.path, body, {name.lower(): value for name, value in self.headers.items()})
        match step := self.server.mock._step_for(request, read):
            case Raw():
                self.send(step)
            case Fail():
                headers = {} if step.retry_after is None else {"retry-after": step.retry_after}
                self.send(Raw(json.dumps(_error(step.message)), step.status, "application/json", headers))
            case Cut():
                frames = list(write(request, Reply(step.text)))
                words = [index for index, frame in enumerate(frames) if isinstance(frame, _Word)]
                frames = frames[: words[step.after - 1] + 1 if step.after else 1]
                self.stream([*frames, _error(step.error)] if step.error else frames, abrupt=step.abrupt)
            case _:
                self.stream(write(request, _as_reply(step)))

    def stream(self, frames, abrupt=False):
        def encoded():
            for frame in frames:
                if isinstance(frame, _Word) and self.server.mock.delay:
                    time.sleep(self.server.mock.delay)
                name = f"event: {frame['type']}\n" if "type" in frame else ""
                yield f"{name}data: {frame if isinstance(frame, str) else json.dumps(frame)}\n\n".encode()

        self.send(Raw(encoded()), abrupt)

    def send(self, raw, abrupt=False):
        self.send_response(raw.status)
        for name, value in {"content-type": raw.content_type, "transfer-encoding": "chunked", **raw.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        body = raw.body.encode() if isinstance(raw.body, str) else raw.body
        for piece in filter(None, [body] if isinstance(body, bytes) else body):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        if abrupt:
            time.sleep(0.05)  # a client may drop what it has not read by the time that the connection is lost
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")


# What every format demands


class _Rejected(Exception):
    pass


def _require(condition, reason):
    if not condition:
        raise _Rejected(reason)


def _check_conversation(request):
    messages = request.messages
    _require(messages and messages[0].role == "user", "the conversation must open with a user's turn")
    _require(messages[-1].role != "assistant", "the conversation must not end with the assistant's turn")
    _require(len(set(request.tools)) == len(request.tools), "tool names must be unique")
    _require(request.tools or "tool_choice" not in request.body, "tool_choice needs tools")
    _require(request.body.get("tools") != [], "tools must not be empty")
    _require(None not in request.body.values(), "a field that is not set must be left out")
    calls = [call for message in messages for call in message.tool_calls]
    for name in [*request.tools, *(call.name for call in calls)]:
        _require(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name), f"the tool name {name!r} is not allowed")
    for call in calls:
        _require(re.fullmatch(r"[a-zA-Z0-9_-]{1,40}", call.id), f"the call id {call.id!r} is not allowed")
        _require(isinstance(call.arguments, dict), "arguments must be an object")
    _require(len({call.id for call in calls}) == len(calls), "call ids must be unique")
    unanswered = set()
    for message in messages:
        if message.role == "tool":
            _require(message.tool_call_id in unanswered, f"the result {message.tool_call_id!r} answers no open call")
            unanswered.remove(message.tool_call_id)
        else:
            _require(not unanswered, "each call must be followed at once by its result")
            unanswered = {call.id for call in message.tool_calls}
    _require(not unanswered, "each call must be followed at once by its result")


def _add_tool(request, name, schema):
    _require(schema.get("type") == "object", "a tool's schema must be of type object")
    _require(not {"oneOf", "anyOf", "allOf"} & set(schema), "a tool's schema must have no combinator at its root")
    request.tools.append(name)


def _text_of(request, content, text_type, media_types=()):
    if isinstance(content, str):
        return content
    for part in content:
        _require(part["type"] in (text_type, *media_types), f"a part of type {part['type']!r} is not allowed here")
    request.media += [part["type"] for part in content if part["type"] != text_type]
    return "".join(part["text"] for part in content if part["type"] == text_type)


def _seal(*values):
    """Needs no memory, so a signature is still good at another mock."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


# What every format answers


class _Word(dict):
    """A frame that carries a word of text or reasoning."""


_ids = count(1)


def _as_reply(step):
    if isinstance(step, Reply):
        return step
    return Reply(step) if isinstance(step, str) else Reply(tool_calls=[step] if isinstance(step, ToolCall) else step)


def _words(text):
    return re.findall(r"\S+\s*|\s+", text)


def _wire_calls(reply):
    for call in reply.tool_calls:
        arguments = call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)
        yield f"vendor_{next(_ids)}", call.name.replace(".", "_"), arguments


def _tokens(request, reply):
    """Input, output and cached input."""
    if usage := reply.usage:
        return usage.prompt_tokens, usage.completion_tokens, usage.cached_tokens
    prompt = sum(len(text.split()) for text in [request.system, *(message.content for message in request.messages)])
    return prompt, len(_words(reply.text)) + len(_words(reply.reasoning)) + len(reply.tool_calls), 0


def _error(message):
    return {"type": "error", "error": {"type": "mock_error", "message": message}}


# Chat Completions


def _read_chat(request):
    for tool in request.body.get("tools", ()):
        _add_tool(request, tool["function"]["name"], tool["function"]["parameters"])
    for index, turn in enumerate(request.body["messages"]):
        role = turn["role"]
        _require(role in ("user", "assistant", "tool") or (role, index) == ("system", 0), f"{role} is out of place")
        media = ("image_url", "file", "input_audio") if role == "user" else ()
        text = _text_of(request, turn["content"] or "", "text", media)
        if role == "system":
            request.system = text
            continue
        _require(turn["content"] or turn.get("tool_calls") or role == "tool", "a message must not be empty")
        _require(turn.get("tool_calls") != [], "tool_calls must not be empty")
        calls = [
            ToolCall(id=call["id"], name=call["function"]["name"], arguments=json.loads(call["function"]["arguments"]))
            for call in turn.get("tool_calls", ())
        ]
        reasoning, answers = turn.get("reasoning_content"), turn.get("tool_call_id")
        if reasoning:
            signature = turn.get("extra_content", {}).get("signature")
            _require(signature == _seal(request.body["model"], reasoning), "this reasoning is not this model's")
        request.messages.append(
            Message(role=role, content=text, tool_calls=calls, tool_call_id=answers, reasoning=reasoning)
        )


def _write_chat(request, reply):
    def chunk(finish=None, **delta):
        return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield chunk(role="assistant", content="")
    yield from (_Word(chunk(reasoning_content=word)) for word in _words(reply.reasoning))
    if reply.reasoning:
        yield chunk(extra_content={"signature": _seal(request.body["model"], reply.reasoning)})
    key = "refusal" if reply.finish == "refusal" else "content"
    yield from (_Word(chunk(**{key: word})) for word in _words(reply.text))
    for index, (call_id, name, arguments) in enumerate(_wire_calls(reply)):
        yield chunk(tool_calls=[{"index": index, "id": call_id, "function": {"name": name, "arguments": ""}}])
        for piece in (arguments[:5], arguments[5:]):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
    yield chunk("length" if reply.finish == "length" else "tool_calls" if reply.tool_calls else "stop")
    if request.body.get("stream_options", {}).get("include_usage"):
        prompt, completion, cached = _tokens(request, reply)
        usage = {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
        yield {"choices": [], "usage": {**usage, "prompt_tokens_details": {"cached_tokens": cached}}}
    yield "[DONE]"


# Responses


def _read_responses(request):
    body, messages = request.body, request.messages
    _require("max_tokens" not in body, "max_tokens is max_output_tokens here")
    request.system = body.get("instructions", "")
    for tool in body.get("tools", ()):
        if tool["type"] == "function":
            _require("strict" in tool, "a tool must say whether it is strict")
            _add_tool(request, tool["name"], tool["parameters"])

    def assistant():
        if not messages or messages[-1].role != "assistant":
            messages.append(Message(role="assistant"))
        return messages[-1]

    media, reasoning_ids = ("input_image", "input_file", "input_audio"), set()
    for item, following in pairwise([*body["input"], {}]):
        kind, item_id = item.get("type", "message"), item.get("id", "")
        if kind == "reasoning":
            _require(item.get("encrypted_content") == _seal(body["model"], item_id), "bad encrypted content")
            _require(following.get("id", "").endswith(item_id), "an item of type 'reasoning' lacks its following item")
            reasoning_ids.add(item_id)
            assistant().reasoning = "".join(part["text"] for part in item["summary"])
            continue
        needs = item_id.partition("-after-")[2]
        _require(not needs or needs in reasoning_ids, "an item lacks its item of type 'reasoning'")
        if kind == "function_call":
            call = ToolCall(id=item["call_id"], name=item["name"], arguments=json.loads(item["arguments"]))
            assistant().tool_calls.append(call)
        elif kind == "function_call_output":
            text = _text_of(request, item["output"], "input_text", media)
            messages.append(Message(role="tool", tool_call_id=item["call_id"], content=text))
        elif item["role"] == "assistant":
            assistant().content += _text_of(request, item["content"], "output_text")
        else:
            _require(item["role"] == "user" and item["content"], "a message must be a user's, and not empty")
            messages.append(Message(role="user", content=_text_of(request, item["content"], "input_text", media)))


def _write_responses(request, reply):
    output, suffix = [], ""

    def done(**item):
        output.append(item)
        return {"type": "response.output_item.done", "output_index": len(output) - 1, "item": item}

    yield {"type": "response.created", "response": {"status": "in_progress", "output": []}}
    if reply.reasoning:
        for word in _words(reply.reasoning):
            yield _Word(type="response.reasoning_summary_text.delta", delta=word)
        item_id, summary = f"rs_{next(_ids)}", [{"type": "summary_text", "text": reply.reasoning}]
        suffix = f"-after-{item_id}"
        yield done(
            type="reasoning", id=item_id, summary=summary, encrypted_content=_seal(request.body["model"], item_id)
        )
    if reply.text:
        kind, key = ("refusal", "refusal") if reply.finish == "refusal" else ("output_text", "text")
        yield from (_Word(type=f"response.{kind}.delta", delta=word) for word in _words(reply.text))
        content = [{"type": kind, key: reply.text}]
        yield done(type="message", id=f"msg_{next(_ids)}{suffix}", role="assistant", content=content)
    for call_id, name, arguments in _wire_calls(reply):
        yield done(type="function_call", id=f"fc_{next(_ids)}{suffix}", call_id=call_id, name=name, arguments=arguments)
    prompt, completion, cached = _tokens(request, reply)
    usage = {"input_tokens": prompt, "output_tokens": completion, "input_tokens_details": {"cached_tokens": cached}}
    status, details = (
        ("incomplete", {"reason": "max_output_tokens"}) if reply.finish == "length" else ("completed", None)
    )
    response = {"status": status, "incomplete_details": details, "output": output, "usage": usage}
    yield {"type": f"response.{status}", "response": response}


# Anthropic Messages


def _signature(body, turns, thinking):
    return _seal(body["model"], body.get("system"), body.get("tools"), turns, thinking)


def _read_anthropic(request):
    def text_of(blocks, media=()):
        texts = [blocks] if isinstance(blocks, str) else [block["text"] for block in blocks if block["type"] == "text"]
        _require(all(text.strip() for text in texts), "a text block must not be blank")
        return _text_of(request, blocks, "text", media)

    body, media = request.body, ("image", "document")
    _require(request.headers.get("anthropic-version"), "the version header is required")
    _require(body.get("max_tokens"), "max_tokens is required")
    _require(not {"temperature", "top_p", "top_k"} & set(body), "sampling parameters are not accepted")
    _require(body.get("tool_choice", {}).get("type") not in ("any", "tool"), "a tool cannot be forced")
    _require(json.dumps(body).count('"cache_control": {') <= 4, "there are too many cache markers")
    request.system = text_of(body.get("system", ()))
    for tool in body.get("tools", ()):
        if "type" not in tool:
            _add_tool(request, tool["name"], tool["input_schema"])
    for index, turn in enumerate(turns := body["messages"]):
        _require(turn["role"] in ("user", "assistant") and turn["content"], "a turn must have a role and content")
        blocks = [{"type": "text", "text": turn["content"]}] if isinstance(turn["content"], str) else turn["content"]
        if turn["role"] == "user":
            results = [block for block in blocks if block["type"] == "tool_result"]
            _require(blocks[: len(results)] == results, "results must come before anything else")
            _require(not results or turns[index - 1]["role"] == "assistant", "all results must be in the next turn")
            for result in results:
                text, failed = text_of(result["content"], media), result.get("is_error", False)
                request.messages.append(
                    Message(role="tool", tool_call_id=result["tool_use_id"], content=text, is_error=failed)
                )
            if rest := blocks[len(results) :]:
                request.messages.append(Message(role="user", content=text_of(rest, media)))
            continue
        request.messages.append(message := Message(role="assistant"))
        for block in blocks:
            if block["type"] == "thinking":
                signed = block["signature"] == _signature(body, turns[:index], block["thinking"])
                _require(signed, "this thinking block is bound to a different conversation")
                message.reasoning = block["thinking"]
            elif block["type"] == "tool_use":
                message.tool_calls.append(ToolCall(id=block["id"], name=block["name"], arguments=block["input"]))
            elif block["type"] == "server_tool_use":
                if turn is turns[-1]:  # a paused turn is the one that may come last
                    request.messages.pop()
            elif block["type"] != "redacted_thinking":
                message.content += text_of([block])


def _write_anthropic(request, reply):
    indexes = count()

    def block(start, deltas):
        index = next(indexes)
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            frame = {"type": "content_block_delta", "index": index, "delta": delta}
            yield _Word(frame) if delta["type"] in ("text_delta", "thinking_delta") else frame
        yield {"type": "content_block_stop", "index": index}

    prompt, completion, cached = _tokens(request, reply)
    usage = {"input_tokens": prompt - cached, "cache_read_input_tokens": cached, "output_tokens": 0}
    yield {"type": "message_start", "message": {"role": "assistant", "content": [], "usage": usage}}
    yield {"type": "ping"}
    if reply.reasoning:
        signature = _signature(request.body, request.body["messages"], reply.reasoning)
        deltas = [{"type": "thinking_delta", "thinking": word} for word in _words(reply.reasoning)]
        deltas.append({"type": "signature_delta", "signature": signature})
        yield from block({"type": "thinking", "thinking": "", "signature": ""}, deltas)
    if reply.text:
        deltas = [{"type": "text_delta", "text": word} for word in _words(reply.text)]
        yield from block({"type": "text", "text": ""}, deltas)
    for call_id, name, arguments in _wire_calls(reply):
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in (arguments[:5], arguments[5:])]
        yield from block({"type": "tool_use", "id": call_id, "name": name, "input": {}}, deltas)
    usual = "tool_use" if reply.tool_calls else "end_turn"
    reason = {"length": "max_tokens", "refusal": "refusal"}.get(reply.finish, usual)
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": completion}}
    yield {"type": "message_stop"}


_ROUTES = {
    "/v1/chat/completions": ("chat", _read_chat, _write_chat),
    "/v1/responses": ("responses", _read_responses, _write_responses),
    "/v1/messages": ("anthropic", _read_anthropic, _write_anthropic),
}
