"""Follows docs/tutorial.md as a reader would: changes agents.py, serves it, and tries it."""

import ast
import re
import runpy
import shutil
import sys

import pytest

from tests.support.mock_provider import MockProvider
from tests.support.servers import free_port, wait_until
from tests.support.service import serving
from tests.test_copilot import COPILOT, clerk
from treadle import Client
from treadle.evals import evaluate_sync

PAGE = (COPILOT.parent.parent / "docs/tutorial.md").read_text()
STEPS = [re.findall(r"^```py\n(.*?)^```", step, re.DOTALL | re.MULTILINE) for step in PAGE.split("\n## ")]
SHOWN = [
    "Sources: ['refunds.md']",
    "Threads: 1 and 0",
    "Notebook: ['I like bullet points.']",
    "The customer paid with [REDACTED:card].",
    "Teapot",
    "There is no order 7.",
    "Asked: refund",
    "Refunded $480.00.",
    "order,item,dollars\n7,Teapot,24\n8,Stove,480",
    "Due: 20",
]


def definitions(source):
    """A file's statements, each under the name that it defines, or else under its own text."""
    found = {}
    for node in ast.parse(source).body:
        text = ast.unparse(node)
        found[node.targets[0].id if isinstance(node, ast.Assign) else getattr(node, "name", text)] = text
    return found


def agents_file(steps):
    parts = definitions("\n".join(block for step in steps for block in step if block.startswith("# agents.py")))
    return "\n".join(
        parts[name] for name in sorted(parts, key=lambda name: (name.startswith("app"), name == "copilot"))
    )


def test_it_ends_with_the_example():
    def code(source):
        return {text for text in definitions(source).values() if not text.startswith(("from ", "import ", "'", '"'))}

    assert code(agents_file(STEPS)) == code((COPILOT / "agents.py").read_text())
    assert re.search(r"```json\n(.*\n)", PAGE)[1] in (COPILOT / "cases.jsonl").read_text()
    assert "```python" not in PAGE
    assert all(block.startswith(("# agents.py", "# Try it")) for step in STEPS for block in step)


@pytest.fixture
def port(tmp_path, monkeypatch):
    """The reader's folder and environment."""
    shutil.copytree(COPILOT, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("agents.py", ".treadle"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    with MockProvider(default=clerk) as mock:
        for name, value in {**mock.env, "PORT": (port := free_port())}.items():
            monkeypatch.setenv(name, str(value))
        yield port
    sys.modules.pop("shop", None)
    assert not mock.rejections


@pytest.mark.slow
def test_each_step_does_what_it_says(port, tmp_path, capsys):
    prompt, printed = {}, []

    def has_printed(text):
        printed.append(capsys.readouterr().out)
        return text in "".join(printed)

    for number, step in enumerate(STEPS, 1):
        if not step:
            continue
        (tmp_path / "agents.py").write_text(agents_file(STEPS[:number]))
        with serving(app := runpy.run_path(str(tmp_path / "agents.py"))["app"], port):
            for block in step:
                if "manager.approvals()" in block:  # a reader takes longer to type this than a task to start
                    wait_until(lambda: list(prompt["manager"].approvals()), "the request")
                if block.startswith("# Try it"):
                    exec(block, prompt)
            if "Webhook(" in step[0]:
                wait_until(lambda: has_printed("The shop was told: run.completed"), "the webhook")
    for client in prompt.values():
        if isinstance(client, Client):
            client.close()
    assert [text for text in SHOWN if not has_printed(text)] == []
    evaluate_sync(app, "cases.jsonl").check()
