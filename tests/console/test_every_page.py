"""What must hold on every page. All of it is tried behind nginx and under a prefix."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from fastapi import FastAPI
from playwright.sync_api import expect

from tests.console.conftest import guarded_app
from tests.console.driver import SCRIPT, Console
from tests.console.proxy import nginx
from tests.security.people import KEY, bearer, token, upload_picture
from tests.support.servers import wait_until
from tests.support.service import Client, ok, serving

pytestmark = pytest.mark.slow

ROLES = ["treadle:admin", "manager"]
NOTE_ACTIONS = """() => {
    const actions = document.querySelectorAll("a[href], button, input, select, textarea, summary");
    window.unreached = new Set([...actions].filter((each) => each.checkVisibility() && !each.disabled));
    window.onkeyup = () => {
        const focused = document.activeElement;
        const hasRing = (each) => each && getComputedStyle(each).outlineStyle !== "none";
        const isMarked = [focused, focused.closest(".search, .file")].some(hasRing) || focused.matches(".composer > *");
        if (isMarked && focused.checkVisibility({ opacityProperty: true })) unreached.delete(focused);
    };
}"""


@pytest.fixture(scope="module")
def site(tmp_path_factory, receiver):
    """Its address, a user's token, and the addresses of all pages. Each shows a text that looks like a script."""
    folder, host, own = tmp_path_factory.mktemp("site"), FastAPI(), token(sub=SCRIPT, tenant=SCRIPT, roles=ROLES)
    host.mount("/agents/v1", guarded_app(folder, receiver[0]))
    with serving(host) as service, nginx(service.url, folder) as proxy:
        with Client(url := f"{proxy}/agents/v1", headers=bearer(own)) as client:
            client.run(f"write-off {SCRIPT}", agent="shop", headers=bearer(token(sub="asker", tenant=SCRIPT)))
            with_picture = {"content": "See this.", "attachments": [{"id": upload_picture(client)["id"]}]}
            marked_up = f"say {SCRIPT} $x^2$\n\n- [x] a\n\n```py\nprint('b') # c\n```"
            for message in (f"flaky {SCRIPT}", with_picture, marked_up, "refund 7"):
                run = client.run(message, "odd", agent="shop")["run"]
            ok(client.post("/memories", json={"text": SCRIPT}), 201)
            ok(client.post("/schedules", json={"agent": "shop", "message": SCRIPT, "cron": "0 9 1 1 *"}), 201)
            document = {"title": SCRIPT, "text": SCRIPT}
            ok(client.post("/knowledge/handbook/documents", json=document, headers=bearer(KEY)), 201)
            wait_until(lambda: ok(client.get("/approvals"))["data"], "the request for approval")
        operating = f"/runs /runs/{run['id']} /usage?by=user /schedules /knowledge?q=onerror /webhooks".split()
        own_pages = ["threads/odd", "approvals", "schedules", "memories", "usage"]
        yield url, own, [*own_pages, "operate", *(f"operate{each}" for each in operating), ""]


def sign_in(page, site):
    url, key, addresses = site
    console = Console(page, url).open().sign_in(key)
    expect(console.box).to_be_visible()
    return console, addresses


def expect_filled(page):
    main = page.locator("main")
    expect(main.locator(".welcome, .approval, .panel").first).to_be_visible()
    expect(main.locator(".loading, [aria-disabled=true], button:text('Load again')")).to_have_count(0)


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 360)])
def test_it_keeps_text_as_text_fits_its_screen_and_is_accessible(page, site, scheme, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme)
    refused = []
    console, addresses = sign_in(page, site)
    page.on("response", lambda response: response.status >= 400 and refused.append(response.url))
    for address in addresses:
        expect_filled(console.visit(address).page)
        expect(page.locator("body").locator("img[src=x], script")).to_have_count(0)
        assert page.locator(".scroller").evaluate("pane => pane.scrollWidth <= pane.clientWidth"), address
        found = Axe().run(page).response["violations"]
        assert [(address, each["id"], [node["html"] for node in each["nodes"]]) for each in found] == []
    assert (page.evaluate("window.ran"), refused) == (None, [])


def test_it_takes_the_focus_and_the_keyboard_visibly_reaches_every_action(page, site):
    console, addresses = sign_in(page, site)
    for address in addresses:
        expect_filled(console.visit(address).page)
        expect(page.locator("main :focus")).to_have_count(1)
        page.evaluate(NOTE_ACTIONS)
        console.button("Skip to the page").press("Tab")
        page.keyboard.press("Shift+Tab")
        for _ in range(100):
            if not (left := page.evaluate("[...unreached].map((each) => each.outerHTML)")):
                break
            page.keyboard.press("Tab")
        assert left == [], address


def test_it_fills_by_itself_after_the_network_was_away_for_long(browser, site):
    with browser.new_page() as page:  # whose clock no other test shares
        page.clock.install()
        console, addresses = sign_in(page, site)
        for address in addresses[:-1]:  # a new thread loads nothing
            page.context.set_offline(True)
            page.evaluate("(address) => { location.hash = `#/${address}` }", address)
            expect(page.get_by_text("Reconnecting…")).to_be_visible()
            page.clock.fast_forward(30_000)
            expect(page.locator("main").get_by_role("alert")).to_contain_text("cannot be reached")
            page.context.set_offline(False)
            page.clock.fast_forward(2000)
            expect_filled(console.page)
            expect(page.get_by_text("Reconnecting…")).to_be_hidden()
