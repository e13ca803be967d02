import asyncio
import tempfile
from pathlib import Path

import pytest

from treadle.attachments import Extractor
from treadle.settings import Settings


@pytest.fixture(scope="package")
def extract(tmp_path_factory):
    """Process bytes under a name. The tests share one warm extractor."""
    root = tmp_path_factory.mktemp("extracted")
    extractor = Extractor(Settings(_env_file=None))
    loop = asyncio.new_event_loop()

    def extract(data, filename="file"):
        folder = Path(tempfile.mkdtemp(dir=root))
        (folder / "upload").write_bytes(data)
        return loop.run_until_complete(extractor.process(folder / "upload", filename, folder))

    yield extract
    loop.run_until_complete(extractor.aclose())
    loop.close()
