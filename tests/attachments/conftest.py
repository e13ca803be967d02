import asyncio
import tempfile
from pathlib import Path

import pytest

from treadle.attachments import Extractor, Query
from treadle.settings import Settings


@pytest.fixture(scope="package")
def with_file(tmp_path_factory):
    """Run `act(extractor, path)` on these bytes. The tests share one warm extractor."""
    root = tmp_path_factory.mktemp("extracted")
    extractor = Extractor(Settings(_env_file=None, ocr=False))
    loop = asyncio.new_event_loop()

    def with_file(data, act):
        (path := Path(tempfile.mkdtemp(dir=root), "upload")).write_bytes(data)
        return loop.run_until_complete(act(extractor, path))

    yield with_file
    loop.run_until_complete(extractor.aclose())
    loop.close()


@pytest.fixture(scope="package")
def extract(with_file):
    def extract(data, filename="file", encoding=None):
        return with_file(
            data, lambda extractor, path: extractor.process(path, filename, path.parent, encoding=encoding)
        )

    return extract


@pytest.fixture(scope="package")
def query(with_file):
    return lambda data, sql: with_file(data, lambda extractor, path: extractor.query(path, "a.csv", Query(sql, 2000)))
