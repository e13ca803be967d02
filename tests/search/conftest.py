import pytest

from .helpers import thesaurus_server


@pytest.fixture
def thesaurus(monkeypatch):
    """The embedding model "ollama:thesaurus"."""
    with thesaurus_server() as model:
        monkeypatch.setenv("OLLAMA_BASE_URL", model.url)
        yield model
