"""Whose page it is."""

import time

import pytest
from playwright.sync_api import expect

from tests.console.driver import Console
from tests.security.people import KEY, bearer, token
from tests.support.service import ok

pytestmark = pytest.mark.slow


def expire(page):
    """From now on the token that the page has is one whose time is up."""
    held = page.evaluate("JSON.parse(sessionStorage['treadle:/:credentials']).token")
    expired = bearer(token(exp=int(time.time()) - 3600))

    def send(route):
        headers = route.request.headers
        route.continue_(
            headers=headers | {"authorization": expired["Authorization"]}
            if held in headers.get("authorization", "")
            else headers
        )

    page.route("**/*", send)


def test_another_user_gets_nothing_of_the_last_ones(page, guarded, thread):
    first, second = f"first-{thread}", f"second-{thread}"
    console = Console(page, guarded.url).open().sign_in(token(sub=first))
    expect(page.locator(".account")).to_contain_text(f"Signed in as {first}")
    console.send("say private")
    expect(console.answers).to_have_text(["private"])
    console.attach("private.txt", b"private")
    expect(console.button("private.txt")).to_be_visible()

    expire(page)
    console.send("say private too")
    expect(page.get_by_label("Key or token")).to_be_visible()
    expect(console.said).to_be_hidden()
    assert "private" not in page.title()
    console.sign_in(token(sub=second))

    expect(page.locator(".account")).to_contain_text(f"Signed in as {second}")
    expect(page.get_by_text("No threads yet.")).to_be_visible()
    assert "private" not in page.content() + page.evaluate("JSON.stringify([sessionStorage, localStorage])")
    expect(console.box).to_have_value("")
    assert ok(guarded.get("/threads", headers={"X-User-Id": second}))["data"] == []


def test_the_same_user_goes_on_where_they_were(page, guarded, thread):
    console = Console(page, guarded.url).open().sign_in(token(sub=thread))
    expect(console.box).to_be_visible()
    expire(page)
    console.send("say still me")
    console.sign_in(token(sub=thread, fresh=True))
    expect(console.answers).to_have_text(["still me"])


def test_signing_out_in_one_tab_signs_out_the_others(page, new_page, guarded):
    console = Console(page, guarded.url).open().sign_in(KEY)
    awake, asleep = (console.tab(new_page).sign_in(KEY) for _ in range(2))
    for tab in (awake, asleep):
        expect(tab.box).to_be_visible()
    asleep.page.goto(f"{guarded.url}/health")
    console.button("Sign out").click()
    expect(awake.page.get_by_label("Key or token")).to_be_visible()
    expect(asleep.open().page.get_by_label("Key or token")).to_be_visible()


def test_a_token_may_be_pasted_with_its_scheme(page, guarded):
    Console(page, guarded.url).open().sign_in(f" Bearer {token(sub='pasted')}")
    expect(page.locator(".account")).to_contain_text("pasted")


@pytest.mark.parametrize(
    ("roles", "links"),
    [
        ([], ["Schedules", "Memories", "Usage"]),
        (["auditor"], ["Approvals", "Schedules", "Memories", "Usage"]),
        (["treadle:admin"], ["Chat", "Operate", "Approvals", "Schedules", "Memories", "Usage"]),
    ],
)
def test_people_see_only_the_pages_that_they_may_use(page, guarded, thread, roles, links):
    console = Console(page, guarded.url).open().sign_in(token(sub=thread, tenant=thread, roles=roles))
    expect(page.locator(".modes a, .pages a")).to_have_text(links)
    console.visit("operate/runs")
    expect(
        page.get_by_text("No runs yet" if "Operate" in links else "This page is not for your account")
    ).to_be_visible()
