"""A GGUF model, served by llama.cpp on loopback and called as any Chat Completions server is."""

import asyncio
import logging
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ...core.errors import ConfigurationError, ModelError
from ...core.models import Capabilities, Deltas, Model, ModelRequest, Reply
from ..openai_chat import OpenAIChat
from .coaching import can_coach, coached
from .server import Server

log = logging.getLogger(__name__)

_HOW_TO_CHOOSE = (
    "set OPENAI_API_KEY or ANTHROPIC_API_KEY, or name a model in TREADLE_MODEL, such as ollama:qwen3 or local:FILE.gguf"
)
_STARTER_OPTIONS = {"temperature": 0, "max_tokens": 512, "parallel_tool_calls": False}


class LocalModel(Model):
    """`name` is "starter", the path of a GGUF file, or a hub repository as OWNER/NAME or OWNER/NAME:QUANTIZATION."""

    def __init__(
        self,
        name: str = "starter",
        *,
        context_tokens: int = 8192,
        options: Mapping[str, Any] | None = None,
        capabilities: Capabilities | None = None,
    ) -> None:
        self.name = f"local:{name}"
        self.capabilities = capabilities or Capabilities(media=frozenset())
        self._source, self._context_tokens = name, context_tokens
        self._options = {**(_STARTER_OPTIONS if name == "starter" else {}), **(options or {})}
        self._lock = threading.Lock()
        self._loading: Future[OpenAIChat] | None = None
        self._server: Server | None = None

    async def respond(self, request: ModelRequest, deltas: Deltas) -> Reply:
        try:
            chat = await self._chat()
        except ConfigurationError as error:
            raise ModelError(error.detail, "provider_rejected") from None
        if self._source == "starter" and can_coach(request):
            return await coached(chat, request, deltas)
        return await chat.respond(request, deltas)

    async def context_window(self) -> int:
        return self._context_tokens

    async def prepare(self) -> None:
        await (await self._chat()).prepare()

    async def aclose(self) -> None:
        if self._loading and self._loading.done():
            await self._loading.result().aclose()

    async def _chat(self) -> OpenAIChat:
        with self._lock:
            if self._server and not self._server.running:
                self._server = self._loading = None
            if (loading := self._loading) is None:
                loading = self._loading = Future()
                loading.set_running_or_notify_cancel()  # so that a caller who gives up cancels it for no one else
                # A daemon, so that Ctrl-C does not wait for a download.
                threading.Thread(target=self._load, args=[loading], daemon=True).start()
        return loading.result() if loading.done() else await asyncio.wrap_future(loading)

    def _load(self, loading: Future[OpenAIChat]) -> None:
        try:
            loading.set_result(self._serve())
        except Exception as error:
            self._loading = None  # the next caller tries again
            loading.set_exception(error)

    def _serve(self) -> OpenAIChat:
        if not all(map(find_spec, ("xllamacpp", "gguf", "huggingface_hub"))):
            raise ConfigurationError(
                f"{self.name} needs the extra 'local': run pip install 'treadle[local]' "
                f"(in a clone, pip install '.[local]'). Or {_HOW_TO_CHOOSE}."
            )
        from .weights import find_weights

        template = ""  # the file's own
        if self._source == "starter":
            template = Path(__file__).with_name("starter.jinja").read_text()
            log.warning(
                "%s is a tiny model (360M parameters). It shows that everything works, and it is often wrong. "
                "For real answers, %s.",
                self.name,
                _HOW_TO_CHOOSE,
            )
        self._server = server = Server(find_weights(self._source), self._context_tokens, template)
        chat = OpenAIChat(
            self._source,
            base_url=server.base_url,
            api_key=server.key,
            options=self._options,
            timeout=300,  # it answers one call at a time, and says nothing to those that wait
            capabilities=self.capabilities,
        )
        chat.name = self.name
        return chat
