import os
import re
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

# No test may reach a real provider or bucket, whatever the developer has set.
for name in list(os.environ):
    if re.match(r"TREADLE_(?!TEST_)|OPENAI_|ANTHROPIC_|AWS_|OTEL_|.*_API_KEY$", name):
        del os.environ[name]
os.environ.update(
    OPENAI_BASE_URL="http://127.0.0.1:9/v1",
    ANTHROPIC_BASE_URL="http://127.0.0.1:9",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    AWS_EC2_METADATA_DISABLED="true",
)


@pytest.fixture(scope="session")
def corpus():
    """The folder of real provider responses and real attachments."""
    if not (folder := os.environ.get("TREADLE_TEST_CORPUS")):
        pytest.skip("TREADLE_TEST_CORPUS is not set")
    return Path(folder).resolve()
