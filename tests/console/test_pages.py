"""The pages beside the chat: a user's own, and the operators'."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.console.driver import Console
from tests.security.people import KEY, bearer, token
from tests.support.service import Client, ok

pytestmark = pytest.mark.slow


@pytest.fixture
def user(guarded, thread):
    """A user of a tenant that is this test's alone."""
    with Client(guarded.url, headers=bearer(token(sub="buyer", tenant=thread))) as client:
        yield client


@pytest.fixture
def admin(page, guarded, thread):
    """That tenant's operator."""
    console = (
        Console(page, guarded.url).open().sign_in(token(sub="admin", tenant=thread, roles=["treadle:admin", "manager"]))
    )
    expect(console.box).to_be_visible()
    return console


def test_memories_are_added_edited_and_deleted(admin, page):
    admin.link("Memories").click()
    for opener, text in [("Add a memory", "Prefers tea."), ("Edit memory", "Prefers coffee.")]:
        admin.button(opener).click()
        page.get_by_role("textbox", name="Text").fill(text)
        admin.button("Save").click()
        expect(page.locator(".rows p")).to_have_text([text])
    admin.button("Delete memory").click()
    admin.button("Delete").click()
    expect(page.get_by_text("No memories yet")).to_be_visible()


def test_a_schedule_is_made_run_paused_and_deleted(admin, page):
    admin.link("Schedules").click()
    admin.button("New schedule").click()
    page.get_by_role("textbox", name="Message").fill("say good morning")
    page.get_by_label("Cron line").fill("at nine")
    admin.button("Save").click()
    expect(admin.alert).to_contain_text("cron")
    page.get_by_role("combobox", name="When").select_option(label="Weekdays at 9:00")
    admin.button("Save").click()
    expect(page.get_by_role("article")).to_contain_text("Weekdays at 9:00")

    admin.button("Pause schedule").click()
    expect(page.locator(".badge")).to_have_text("Paused")
    admin.button("Run now").click()
    page.locator(".rows a").click()
    expect(admin.answers).to_have_text(["good morning"])
    page.go_back()
    admin.button("Delete schedule").click()
    admin.button("Delete").click()
    expect(page.get_by_text("No schedules yet")).to_be_visible()


def test_an_operator_sees_a_users_schedule_and_opens_its_last_run(admin, page, user):
    schedule = ok(user.post("/schedules", json={"agent": "shop", "message": "say hello", "cron": "0 9 * * 1"}), 201)
    ok(user.post(f"/schedules/{schedule['id']}/run"), 202)
    cells = admin.visit("operate/schedules").page.get_by_role("cell")
    expect(cells).to_contain_text(["say helloshop · Mondays at 9:00 (UTC)", "buyer", "Active"])
    cells.last.get_by_role("link").click()
    expect(admin.answers).to_have_text(["hello"])


def test_the_overview_leads_to_the_failed_runs_whose_filters_stay_in_the_address(admin, page, user, thread):
    for message in ("say fine", "say well", "say good", f"flaky {thread}", "refund 7"):
        user.run(message, agent="shop")
    admin.link("Operate").click()
    expect(page.locator(".tiles > div")).to_contain_text(["Runs4", "Failed25%"])
    expect(page.get_by_role("img", name=re.compile("1 failed, "))).to_be_visible()
    expect(page.get_by_role("group", name="Waiting now")).to_contain_text("An approval")

    admin.link("1 run").click()
    rows = page.locator("tbody tr")
    expect(rows).to_contain_text(["provider_rejected"])
    page.get_by_role("combobox", name="Status").select_option("completed")
    expect(rows).to_have_count(3)
    page.reload()
    expect(page.get_by_role("combobox", name="Status")).to_have_value("completed")
    expect(rows).to_have_count(3)
    page.go_back()
    expect(rows).to_have_count(1)
    admin.button("Clear filters").click()
    expect(rows).to_have_count(5)

    rows.first.get_by_role("link").click()
    admin.button("Cancel run").click()
    admin.button("Cancel the run").click()
    expect(page.locator(".badge")).to_have_text("Cancelled")


def test_a_run_shows_what_the_model_was_sent_and_becomes_a_case(admin, page, user, thread, download):
    result = user.run("delegate fail twice", thread, agent="shop")
    feedback = f"/threads/{thread}/messages/{result['new_messages'][-1]['id']}/feedback"
    ok(user.put(feedback, json={"rating": -1, "comment": "It gave up."}))
    admin.visit("operate/runs?rating=-1").page.locator(".row-link").click()
    expect(page.get_by_role("list", name="Timeline")).to_contain_text("clerk")
    expect(page.locator(".feedback")).to_have_text("It gave up.")
    calls = page.locator("section", has_text="Model calls")
    calls.locator("summary").last.click()
    expect(calls.locator("pre")).to_contain_text(["delegate fail twice", "agent.member.clerk(", "The tool said"])

    admin.button("Save as a case").click()
    page.get_by_label("The answer must contain").fill("sorry\n\nagain")
    [line] = download(admin.button("Download")).splitlines()
    assert json.loads(line)["expect"] == {"contains": ["sorry", "again"]}


def test_usage_is_grouped_and_downloaded(admin, page, user, thread, download):
    usage = user.run("say one two", agent="shop")["run"]["usage"]
    admin.visit("operate/usage")
    for group, name in [("Tenant", thread), ("Model", "scripted"), ("Agent", "shop"), ("User", f"{thread} · buyer")]:
        admin.button(group).click()
        expect(page.get_by_role("cell").first).to_have_text(name)
    expect(page.get_by_role("cell").last).to_have_text(f"${usage['cost_usd']:.2g}")
    assert f"{thread},buyer" in download(admin.button("Download as CSV")).decode()


def test_a_document_is_uploaded_found_and_deleted(page, guarded):
    console = Console(page, guarded.url).visit("operate/knowledge").sign_in(KEY)
    expect(console.button("Upload")).to_be_visible()
    console.attach("empty.txt", b" ")
    expect(console.alert).to_contain_text("empty.txt")
    console.attach("returns.txt", b"Teapots may be returned for thirty days.")
    expect(page.get_by_role("row", name="returns.txt")).to_contain_text("Ready")
    page.get_by_label("Trial search").fill("returning a teapot")
    page.keyboard.press("Enter")
    expect(page.get_by_role("list", name="Passages")).to_contain_text("thirty days")
    console.button("Delete returns.txt").click()
    console.button("Delete").click()
    expect(page.get_by_text("No passage matches.")).to_be_visible()


def test_a_delivery_that_was_refused_is_sent_again(admin, page, user, receiver, thread):
    user.run(f"flaky {thread}", agent="shop")
    admin.visit("operate/webhooks")
    expect(page.locator("tbody tr")).to_contain_text("503")
    admin.button("Send again").click()
    expect(page.locator(".badge")).to_have_text("Delivered")
    admin.button("run.failed").click()
    expect(page.get_by_role("list", name="Tries").get_by_role("listitem")).to_have_count(2)
    sent = page.locator(".viewer-title small").text_content().split()[0]
    assert receiver[1].count(sent) == 2


def test_a_thread_is_used_by_keyboard_alone(console, page):
    def tab_to(locator, key="Shift+Tab"):
        for _ in range(30):
            if locator.evaluate("element => element === document.activeElement"):
                return
            page.keyboard.press(key)
        raise AssertionError(f"The keyboard does not reach {locator}.")

    expect(console.open().box).to_be_focused()
    page.keyboard.type("refund 7\n")
    expect(console.button("Approve")).to_be_enabled()
    tab_to(console.button("Approve"))
    page.keyboard.press("Enter")
    expect(console.box).to_be_focused()
    tab_to(console.button("Good answer"))
    page.keyboard.press("Enter")
    expect(console.button("Good answer")).to_have_attribute("aria-pressed", "true")
    tab_to(console.link("Usage"))
    page.keyboard.press("Enter")
    tab_to(page.locator(".bar").last, "Tab")
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".bar").nth(-2).locator(".tip")).to_be_visible()


def test_the_focus_goes_on_from_a_row_that_is_deleted(admin, page):
    admin.link("Memories").press("Enter")
    for text in ("Prefers tea.", "Lives in Leeds."):
        admin.button("Add a memory").press("Enter")
        page.keyboard.type(text)
        admin.button("Save").press("Enter")
        expect(admin.button("Add a memory")).to_be_focused()
    admin.button("Delete memory").first.press("Enter")
    admin.button("Delete").press("Enter")
    expect(page.get_by_role("listitem").filter(has_text="Leeds")).to_be_focused()


def test_the_shortcut_to_search_works_from_an_operators_page(admin, page):
    admin.link("Operate").click()
    expect(admin.link("Runs")).to_be_visible()
    page.keyboard.press("Control+k")
    expect(admin.box).to_be_visible()
    expect(page.get_by_role("searchbox")).to_be_focused()
