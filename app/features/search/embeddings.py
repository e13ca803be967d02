"""Embedding models: a provider's, or one that runs in this process."""

import asyncio
import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

from ...agent.model_call import CHARS_A_TOKEN
from ...core.encoding import from_json
from ...core.errors import ConfigurationError, InvalidRequest, Unavailable
from ...providers.access import Access
from ...providers.vendors import VENDORS, profile_of

Vector = list[float]

TIMEOUT_SECONDS = 45
_VENDORS = {name: vendor for name, vendor in VENDORS.items() if not vendor.is_cloud and name != "anthropic"}
# Short names, and the repositories that hold those models in ONNX form with their vectors' sizes.
_KNOWN = {"all-minilm-l6-v2": ("Xenova/all-MiniLM-L6-v2", 384)}


class Embedded(NamedTuple):
    vectors: list[Vector]
    tokens: int = 0  # that a provider charges for


class Embedder(ABC):
    is_paid = False
    priced_as: tuple[str, str] | None = None

    def __init__(self, name: str) -> None:
        self.name, self._model = name, name.partition(":")[2]

    async def embed(self, texts: Sequence[str], *, is_query: bool = False) -> Embedded:
        """Vectors of length 1. Raises `InvalidRequest` if the model refuses these texts, or else `Unavailable`."""
        vectors, tokens = await self._embed(texts, is_query)
        sizes = [math.hypot(*vector) or 1 for vector in vectors]
        if len(vectors) != len(texts) or len(set(map(len, vectors))) != 1 or not all(map(math.isfinite, sizes)):
            raise Unavailable(f"The embedding model {self.name} did not give one vector for each text.")
        return Embedded([[value / size for value in each] for each, size in zip(vectors, sizes, strict=True)], tokens)

    @abstractmethod
    async def _embed(self, texts: Sequence[str], is_query: bool) -> Embedded: ...


class ProviderEmbedder(Embedder):
    """OpenAI's `/embeddings`, which the other vendors offer too."""

    is_paid = True

    def __init__(self, name: str) -> None:
        super().__init__(name)
        vendor = _VENDORS[name.partition(":")[0].lower()]
        self._access = Access(name, vendor, None, None, {})
        self._access.check()
        if provider := profile_of(vendor.name, self._model).prices:
            self.priced_as = provider, self._model

    async def _embed(self, texts: Sequence[str], is_query: bool) -> Embedded:
        import aiohttp

        from ...providers.routes import KeyedRoute

        body = {"model": self._model, "input": list(texts)}
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                async with await KeyedRoute(self._access, {}).open("/embeddings", body) as answer:
                    if answer.status != 200:
                        failure = InvalidRequest if answer.status in (400, 413, 422) else Unavailable
                        raise failure(f"The embedding model {self.name} answered {answer.status}.")
                    found = from_json(await answer.read())
            items = sorted(found["data"], key=lambda item: item.get("index", 0))
            tokens = (found.get("usage") or {}).get("prompt_tokens") or sum(map(len, texts)) // CHARS_A_TOKEN + 1
            return Embedded([list(map(float, item["embedding"])) for item in items], int(tokens))
        except InvalidRequest:  # it is a ValueError too
            raise
        except (aiohttp.ClientError, OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise Unavailable(f"The embedding model {self.name} failed ({type(error).__name__}).") from None


class LocalEmbedder(Embedder):
    """It is downloaded and loaded when it is first needed."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        if not find_spec("fastembed"):
            raise ConfigurationError(
                f'TREADLE_EMBEDDING_MODEL={name} needs an extra: pip install "treadle[embeddings]"'
            )
        self._loaded: Any = None
        self._loading = threading.Lock()

    async def _embed(self, texts: Sequence[str], is_query: bool) -> Embedded:
        try:
            return Embedded(await asyncio.to_thread(self._compute, texts, is_query))
        except Exception as error:
            raise Unavailable(f"The embedding model {self.name} failed: {error}") from error

    def _compute(self, texts: Sequence[str], is_query: bool) -> list[Vector]:
        with self._loading:
            self._loaded = self._loaded or self._load()
        embed = self._loaded.query_embed if is_query else self._loaded.passage_embed
        return [vector.tolist() for vector in embed(list(texts), batch_size=1)]  # a batch is padded to its longest

    def _load(self) -> Any:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType
        from huggingface_hub.constants import HF_HUB_CACHE

        name, size = _KNOWN.get(self._model.lower().rpartition("/")[2], (self._model, 0))
        if size and name not in [model["model"] for model in TextEmbedding.list_supported_models()]:
            TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), size)
        return TextEmbedding(name, cache_dir=HF_HUB_CACHE)


def resolve_embedder(name: str) -> Embedder:
    prefix, _, model = name.partition(":")
    if not model or prefix.lower() not in ("local", *_VENDORS) or len(name) > 200:
        raise ConfigurationError(
            "Write TREADLE_EMBEDDING_MODEL as PROVIDER:NAME, such as openai:text-embedding-3-small or "
            f"local:all-MiniLM-L6-v2. The providers are local, {', '.join(_VENDORS)}."
        )
    return (LocalEmbedder if prefix.lower() == "local" else ProviderEmbedder)(name)
