"""The server, which takes the next step for each request that it accepts."""

import json
import threading
import time
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from treadle.core.models import Reply
from treadle.providers import Anthropic, OpenAIChat, OpenAIResponses

from . import chat, messages, responses
from .answers import Word, as_reply, error_body
from .rules import Rejected, check_conversation
from .steps import Cut, Fail, Raw, Received, Silence

KEY = "mock-secret-key"
MODEL_NAMES = {"chat": "openai-chat:mock", "responses": "openai:mock", "anthropic": "anthropic:mock"}
FORMATS = tuple(MODEL_NAMES)
_ROUTES = {
    "/v1/chat/completions": ("chat", chat.read, chat.write),
    "/v1/responses": ("responses", responses.read, responses.write),
    "/v1/messages": ("anthropic", messages.read, messages.write),
}


class MockProvider:
    def __init__(self, *steps, default="Hello from the mock.", delay=0):
        self.default, self.delay = default, delay
        self.context_chars, self.accepts_media, self.max_images, self.filtered_word = None, True, None, None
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

    def admit(self, path, headers, content):
        """The path and body as the API's own vendor would have them; or a `Raw`, to answer at once."""
        return path.partition("?")[0], json.loads(content)

    def framed(self, request, frames):
        def encoded(frame):
            name = f"event: {frame['type']}\n" if "type" in frame else ""
            return f"{name}data: {frame if isinstance(frame, str) else json.dumps(frame)}\n\n".encode()

        return Raw(map(encoded, frames))

    def _step_for(self, request, read):
        try:
            read(request)
            check_conversation(request)
        except (Rejected, LookupError, TypeError, ValueError, AttributeError) as error:
            self.rejections.append(f"{request.format}: {error if isinstance(error, Rejected) else repr(error)}")
            return Fail(400, self.rejections[-1])
        if self.context_chars and sum(len(message.content) for message in request.messages) > self.context_chars:
            return Fail(400, "prompt is too long for this model's maximum context length")
        if request.media and not self.accepts_media:
            return Fail(400, f"This model does not support {request.media[0]} input.")
        if self.max_images is not None and sum("image" in kind for kind in request.media) > self.max_images:
            return Fail(400, f"Too many images provided. This model supports up to {self.max_images} images")
        if self.filtered_word and any(self.filtered_word in message.content for message in request.messages):
            return Fail(400, "The prompt triggered the content management policy.", code="content_filter")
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
        headers = {name.lower(): value for name, value in self.headers.items()}
        admitted = self.server.mock.admit(self.path, headers, self.rfile.read(int(headers.get("content-length", 0))))
        if isinstance(admitted, Raw):
            self.send(admitted)
            return
        path, body = admitted
        if not (route := _ROUTES.get(path)):
            self.send(Raw('{"error": "There is no such path."}', 404, "application/json"))
            return
        format, read, write = route
        request = Received(format, self.path, body, headers)
        match step := self.server.mock._step_for(request, read):
            case Raw():
                self.send(step)
            case Fail():
                extra = step.headers | ({} if step.retry_after is None else {"retry-after": step.retry_after})
                self.send(Raw(json.dumps(error_body(step.message, step.code)), step.status, "application/json", extra))
            case Silence():
                self.rfile.read()
                self.close_connection = True
            case Cut():
                frames = list(write(request, Reply(step.text)))
                words = [index for index, frame in enumerate(frames) if isinstance(frame, Word)]
                frames = frames[: words[step.after - 1] + 1 if step.after else 1]
                self.stream(request, [*frames, error_body(step.error)] if step.error else frames, abrupt=step.abrupt)
            case _:
                self.stream(request, write(request, as_reply(step)))

    do_GET = do_POST

    def stream(self, request, frames, abrupt=False):
        def paced():
            for frame in frames:
                if isinstance(frame, Word) and self.server.mock.delay:
                    time.sleep(self.server.mock.delay)
                yield frame

        self.send(self.server.mock.framed(request, paced()), abrupt)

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
