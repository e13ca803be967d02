"""The docs' examples run and pass the type checker, and their links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.mock_provider import MODEL_NAMES, MockProvider

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# A page's blocks run as one module, in which `await` may stand at the top level.
RUN_PAGE = """
import ast, asyncio, sys
pending = eval(compile(sys.stdin.read(), "page", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT))
pending and asyncio.run(pending)
"""

MYPY_SETTINGS = """
[mypy]
check_untyped_defs = true
allow_redefinition = true
follow_imports = silent

# The reader generates this package.
[mypy-treadle_client.*]
ignore_missing_imports = true
"""


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    with MockProvider() as mock:
        done = subprocess.run(
            [sys.executable, "-c", RUN_PAGE],
            input="\n".join(examples(page)),
            env=os.environ | mock.env | {"TREADLE_MODEL": MODEL_NAMES["chat"]},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )
    assert done.returncode == 0, done.stderr
    assert not mock.rejections


def as_module(page):
    """The page's Python in one async function, on the page's own line numbers.

    That includes the blocks marked `py`, which are not run because they need a server or a file.
    """
    lines, is_python = ["async def page() -> None:"], False
    for line in page.read_text().splitlines()[1:]:
        if is_fence := line.startswith("```"):
            is_python = line in ("```python", "```py")
        lines.append(f"    {line}" if is_python and not is_fence else "")
    return "\n".join([*lines, "    pass"])


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_examples_pass_the_type_checker(tmp_path):
    (tmp_path / "treadle").symlink_to(ROOT / "app")  # mypy cannot follow an editable install that renames its folder
    (tmp_path / "shop.py").symlink_to(ROOT / "examples/copilot/shop.py")  # which the tutorial imports
    (tmp_path / "mypy.ini").write_text(MYPY_SETTINGS)
    (tmp_path / "pages").mkdir()
    for page in PAGES:
        (tmp_path / f"pages/{page.parent.name}_{page.stem}.py".replace("-", "_")).write_text(as_module(page))
    command = [sys.executable, "-m", "mypy", f"--cache-dir={ROOT / '.mypy_cache/docs'}", "pages"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
