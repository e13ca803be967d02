"""Finds a model's GGUF file, and downloads it the first time."""

import logging
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import huggingface_hub as hub
from filelock import FileLock

from ...core.errors import ConfigurationError

log = logging.getLogger(__name__)

STARTER = "HuggingFaceTB/SmolLM2-360M-Instruct"
_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(:(?P<quantization>[\w.-]+))?")
_USUAL_QUANTIZATION = "Q4_K_M"


def find_weights(source: str) -> Path:
    if source == "starter":
        return _starter()
    if (path := Path(source).expanduser()).is_file():
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise ConfigurationError(f"{path} is not a GGUF file.")
        return path
    if not source.lower().endswith(".gguf") and (name := _HUB_NAME.fullmatch(source)):
        return _from_hub(name["repository"], name["quantization"])
    raise ConfigurationError(
        f"There is no file {path.absolute()}. After 'local:' comes 'starter', the path of a GGUF file, "
        "or a Hugging Face repository as OWNER/NAME."
    )


def _starter() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "treadle"
    weights = folder / "SmolLM2-360M-Instruct-Q8_0.gguf"
    if weights.exists():
        return weights
    from .convert import convert

    with _explained(STARTER):
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "starter.lock"):
            if not weights.exists():  # another process may have made it while we waited
                log.warning("Downloading %s (724 MB) to %s. This happens once.", STARTER, folder)
                work = folder / "starter-download"
                for name in ("config.json", "tokenizer.json", "model.safetensors"):
                    hub.hf_hub_download(STARTER, name, local_dir=work)
                convert(work, work / "converted.gguf")
                (work / "converted.gguf").replace(weights)
                shutil.rmtree(work, ignore_errors=True)
    return weights


def _from_hub(repository: str, quantization: str | None) -> Path:
    with suppress(OSError):  # once it is here, start-up needs no network
        folder = Path(hub.snapshot_download(repository, local_files_only=True, allow_patterns=[]))
        here = (path.relative_to(folder).as_posix() for path in folder.rglob("*"))
        if parts := _choose(here, quantization or _USUAL_QUANTIZATION):
            return folder / parts[0]
    with _explained(repository):
        names = hub.list_repo_files(repository)
        if not (parts := _choose(names, quantization)):
            offered = ", ".join(name for name in names if _is_model(name))
            raise ConfigurationError(
                f"Choose one file of {repository} as local:{repository}:QUANTIZATION. It has {offered}."
                if offered
                else f"{repository} has no GGUF file. Look for a repository whose name ends in -GGUF."
            )
        # The first part comes last, so that it is here only when all are.
        return Path([hub.hf_hub_download(repository, part) for part in reversed(parts)][-1])


def _is_model(name: str) -> bool:
    return name.lower().endswith(".gguf") and "mmproj" not in name.lower()


def _choose(names: Iterable[str], quantization: str | None) -> list[str]:
    """The parts of the one model that is meant, in order."""
    models = sorted(filter(_is_model, names))
    wanted = re.compile(rf"(^|[-._/]){re.escape(quantization or _USUAL_QUANTIZATION)}([-./]|$)", re.IGNORECASE)
    parts = [name for name in models if wanted.search(name)] or ([] if quantization else models)
    firsts = {re.sub(r"-\d{5}-of-", "-00001-of-", name) for name in parts}
    return parts if parts and firsts == {parts[0]} else []


@contextmanager
def _explained(repository: str) -> Iterator[None]:
    try:
        yield
    except ConfigurationError:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise ConfigurationError(
            f"{repository} could not be fetched from Hugging Face ({type(error).__name__}: {reason}). "
            "Check the name, the network and the disk, or name a file as local:PATH.gguf."
        ) from error
