import pytest

from treadle import Settings, ThreadStore


@pytest.fixture
def store(tmp_path):
    return ThreadStore(settings=Settings(data_dir=tmp_path / "data", _env_file=None))
