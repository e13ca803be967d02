import re
import uuid

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console import agents
from tests.console.driver import Console
from tests.support.servers import require
from tests.support.service import serving
from treadle import Settings, create_app

FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run"]
OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
POLICY_BREACH = re.compile("Content Security Policy|Trusted")

expect.set_options(timeout=30_000)


# Not for the session: while Playwright's synchronous API is open, no other test can run an event loop.
@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require("chromium"), args=FLAGS + OFFLINE_FLAGS)
        yield browser
        browser.close()


@pytest.fixture(scope="package")
def client(tmp_path_factory):
    settings = Settings(
        data_dir=tmp_path_factory.mktemp("console"),
        max_attachment_bytes=100_000,
        max_message_bytes=50_000,
        _env_file=None,
    )
    with serving(create_app([agents.shop, agents.story, agents.form], settings=settings)) as client:
        yield client


@pytest.fixture(scope="package")
def context(browser):
    return browser.new_context(permissions=["clipboard-read", "clipboard-write"], reduced_motion="reduce")


@pytest.fixture
def page(context):
    """A tab. Any uncaught error or breach of the content security policy fails the test."""
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda line: POLICY_BREACH.search(line.text) and faults.append(line.text))
    yield page
    if page.url.startswith("http"):
        page.evaluate("localStorage.clear()")
    page.close()
    assert not faults


@pytest.fixture
def console(page, client):
    return Console(page, client.url)


@pytest.fixture
def gate(tmp_path):
    """The run that is given this path waits until it exists."""
    path = tmp_path / "gate"
    yield path
    path.touch()


@pytest.fixture
def thread():
    return uuid.uuid4().hex
