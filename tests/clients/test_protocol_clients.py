"""The protocols' own client libraries. The scenarios are Node tests, beside this file."""

import re

import pytest


@pytest.mark.parametrize(
    "scenarios",
    ["openai.test.js", "ag-ui.test.js", "ai-sdk.test.js ai-6", "ai-sdk.test.js ai", "ai-sdk.test.js ai ?version=7"],
)
def test_the_real_client_gets_through_every_scenario(run, node_modules, scenarios):
    report = run("node", "--test-reporter=tap", *scenarios.split())
    assert re.search(r"^# pass [1-9]", report, re.MULTILINE), report
