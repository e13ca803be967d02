"""Files in a folder that only its owner can read."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..core.errors import Unavailable
from .blobs import MissingBlob, Stream, ThreadedBlobs


class DiskBlobs(ThreadedBlobs):
    def __init__(self, root: Path) -> None:
        super().__init__()
        self._root = root

    def _put(self, key: str, path: Path) -> None:
        target = self._root / key
        self._make_root()
        _make_folder(target.parent)
        handle, draft = tempfile.mkstemp(dir=target.parent, prefix=".")
        try:
            with os.fdopen(handle, "wb") as file, path.open("rb") as source:
                shutil.copyfileobj(source, file)
                file.flush()
                os.fsync(handle)
            Path(draft).replace(target)
        finally:
            Path(draft).unlink(missing_ok=True)
        sync_folder(target.parent)

    def _open(self, key: str, start: int, end: int | None) -> Stream:
        file = (self._root / key).open("rb")
        file.seek(start)
        return file

    def _delete_folder(self, prefix: str) -> None:
        folder = self._root / prefix
        while folder.exists():
            with suppress(FileNotFoundError):  # another process is deleting it too
                shutil.rmtree(folder)

    def _check(self) -> None:
        self._make_root()
        tempfile.TemporaryFile(dir=self._root).close()

    def _make_root(self) -> None:
        if not (data_folder := self._root.parent).exists():
            _make_folder(data_folder)
            (data_folder / ".gitignore").write_text("*\n")  # users' files must not end up in a commit
        _make_folder(self._root)

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            failure = MissingBlob if isinstance(error, FileNotFoundError) else Unavailable
            raise failure(f"The file store in TREADLE_DATA_DIR failed: {error.strerror}.") from error


def _make_folder(folder: Path) -> None:
    """`mkdir(parents=True)` would leave the parents open to everyone."""
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(0o700, exist_ok=True)
        sync_folder(folder.parent)


def sync_folder(folder: Path) -> None:
    """A new name survives a power cut only once its folder is flushed. Windows has no such call."""
    if os.name == "posix":
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
