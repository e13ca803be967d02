"""The agent of the search benchmarks. With WITHOUT_SEARCH set, the service lacks that feature, as a baseline."""

import os

from tests.support.mock_provider import MODEL_NAMES
from treadle import Agent, Knowledge
from treadle.features import FEATURES
from treadle.features.search import Search

if os.environ.get("WITHOUT_SEARCH"):
    FEATURES.remove(Search)

agent = Agent(model=MODEL_NAMES["chat"], knowledge=[Knowledge("papers")] if os.environ.get("WITH_BASE") else [])
