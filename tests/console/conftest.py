import os
import re
import uuid

import pytest
from fastapi import FastAPI, Request, Response
from playwright.sync_api import expect, sync_playwright

from tests.console import agents
from tests.console.driver import Console
from tests.security.people import KEY, SECRET
from tests.support.servers import require, wait_until
from tests.support.service import serving
from treadle import Settings, Webhook, create_app

FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run"]
OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
FIREFOX_PREFERENCES = {
    **dict.fromkeys(["toolkit.telemetry.enabled", "datareporting.policy.dataSubmissionEnabled"], False),
    **dict.fromkeys(["datareporting.healthreport.uploadEnabled", "app.normandy.enabled", "app.update.auto"], False),
    **dict.fromkeys(["network.captive-portal-service.enabled", "network.connectivity-service.enabled"], False),
    "services.settings.server": "data:,",
    "ui.allPointerCapabilities": 6,  # a mouse, which a headless one otherwise lacks
    "ui.primaryPointerCapabilities": 6,
}
POLICY_BREACH = re.compile("Content Security Policy|Trusted")

expect.set_options(timeout=30_000)


def not_in_firefox(reason):
    return pytest.mark.skipif(bool(os.environ.get("TREADLE_TEST_FIREFOX")), reason=reason)


def launch(playwright, **options):
    """Chromium; or, with TREADLE_TEST_FIREFOX naming its program, Firefox as it is released."""
    if firefox := os.environ.get("TREADLE_TEST_FIREFOX"):
        options |= {"executable_path": require(firefox), "firefox_user_prefs": FIREFOX_PREFERENCES}
        return playwright.firefox.launch(channel="moz-firefox", **options)
    return playwright.chromium.launch(executable_path=require("chromium"), args=FLAGS + OFFLINE_FLAGS, **options)


@pytest.fixture(scope="package")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture
def download(downloads):
    """Clicks a control and returns the file that is saved. In Firefox, Playwright does not hear of every download."""

    def download(control):
        earlier = set(downloads.iterdir())

        def saved():
            new = [*set(downloads.iterdir()) - earlier]
            return len(new) == 1 and new[0].suffix not in (".part", ".crdownload") and new[0].read_bytes()

        control.click()
        wait_until(saved, "the download")
        return saved()

    return download


# Not for the session: while Playwright's synchronous API is open, no other test can run an event loop.
@pytest.fixture(scope="package")
def browser(downloads):
    with sync_playwright() as playwright:
        browser = launch(playwright, downloads_path=downloads)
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
    with serving(create_app(agents.SERVED, settings=settings)) as client:
        yield client


@pytest.fixture(scope="package")
def receiver():
    """A webhook's address, and the ids of what it was sent. It refuses each delivery's first try, for good."""
    app, received = FastAPI(), []

    @app.post("/")
    async def receive(request: Request):
        received.append(sent := request.headers["webhook-id"])
        return Response(status_code=200) if received.count(sent) > 1 else Response("", 503, {"Retry-After": "3000"})

    with serving(app) as client:
        yield client.url, received


def guarded_app(folder, receiver_url):
    claims = {"jwt_roles_claim": "roles", "jwt_tenant_claim": "tenant"}
    settings = Settings(data_dir=folder, api_keys=[KEY], jwt_secret=SECRET, **claims, _env_file=None)
    webhook = Webhook(receiver_url, secret="whsec_" + "a" * 32, events=["run.failed"], name="alerts")
    return create_app(agents.SERVED, settings=settings, webhooks=[webhook])


@pytest.fixture(scope="package")
def guarded(tmp_path_factory, receiver):
    """A service with authentication, and a client that has its key."""
    with serving(guarded_app(tmp_path_factory.mktemp("guarded"), receiver[0])) as client:
        client.headers["Authorization"] = f"Bearer {KEY}"
        yield client


@pytest.fixture(scope="package")
def context(browser):
    if browser.browser_type.name == "firefox":
        return browser.new_context()
    return browser.new_context(permissions=["clipboard-read", "clipboard-write"], reduced_motion="reduce")


@pytest.fixture
def new_page(context):
    """Opens a tab. Any uncaught error or breach of the content security policy fails the test."""
    pages, faults = [], []

    def new_page():
        pages.append(page := context.new_page())
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: POLICY_BREACH.search(line.text) and faults.append(line.text))
        return page

    yield new_page
    for page in pages:
        if page.url.startswith("http") and not page.is_closed():
            page.evaluate("localStorage.clear()")
        page.close()
    assert not faults


@pytest.fixture
def page(new_page):
    return new_page()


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
