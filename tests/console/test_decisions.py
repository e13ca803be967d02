"""Approving, editing and denying calls, and what the cards then say."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.console import agents
from tests.console.driver import HALF_STORY, Console
from tests.security.people import token
from tests.support.service import Replica, ok

pytestmark = pytest.mark.slow


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_a_double_click_approves_one_call(console):
    console.open().send("refund 101 102")
    expect(console.button("Approve").first).to_be_enabled()
    console.button("Approve").first.click()
    # However late the second click comes, it finds the other call's button under the pointer.
    expect(console.button("Approve")).to_have_count(1)
    expect(console.button("Approve")).to_be_enabled()
    console.button("Approve").dispatch_event("click", {"detail": 2})

    console.button("Deny…").click()
    console.button("Deny").click()
    expect(console.calls.locator(".call-state").last).to_have_text("Denied")
    assert [order for order, _ in agents.refunded if order in (101, 102)] == [101]


def test_a_form_that_has_just_moved_takes_no_click(console, page):
    console.open().send("refund 103 104")
    expect(console.button("Approve").first).to_be_enabled()
    page.evaluate("""() => new Promise((done) => {
        const approve = () => document.querySelector(".approval .primary").click();
        const watcher = new MutationObserver(() => {
            if (document.querySelectorAll(".approval").length !== 1) return;
            watcher.disconnect();
            done(approve());
        });
        watcher.observe(document.body, { childList: true, subtree: true });
        approve();
    })""")
    console.button("Deny…").click()
    console.button("Deny").click()
    expect(console.answers).to_contain_text(["denied"])
    assert (104, 40) not in agents.refunded


def test_a_double_click_on_send_sends_once_and_stops_nothing(console, page, gate):
    console.open().choose("story")
    console.box.fill(str(gate))
    spot = centre(console.button("Send"))
    page.mouse.dblclick(*spot)
    expect(console.answers).to_have_text([HALF_STORY])
    page.mouse.click(*spot)
    gate.touch()
    expect(console.answers).to_contain_text(["word39"])
    expect(console.said).to_have_count(1)


def test_an_edited_call_shows_what_ran_and_who_changed_it(console, page):
    console.open().send("refund 7")
    console.button("Edit…").click()
    for wrong in ("null", "[]", "15"):
        page.get_by_role("textbox", name="Arguments").fill(wrong)
        console.button("Approve with changes").click()
        expect(console.alert).to_contain_text("must be a JSON object")
    page.get_by_role("textbox", name="Arguments").fill('{"order": 7, "amount": 15}')
    console.button("Approve with changes").click()
    for _ in range(2):
        expect(console.calls.locator(".call-gist")).to_have_text("order: 7, amount: 15")
        expect(console.calls).to_contain_text("Edited and approved by the operator")
        page.reload()
    console.calls.locator("summary").click()
    expect(console.calls.locator("pre")).to_contain_text(['"amount": 15', '"amount": 40', "refunded 15"])


def test_an_end_user_is_not_offered_an_edit_that_would_be_refused(page, guarded, thread):
    console = Console(page, guarded.url).open().sign_in(token(sub=thread))
    console.send("refund 7")
    expect(page.locator(".approval").get_by_role("button")).to_have_text(["Deny…", "Approve"])


def test_denied_cancelled_and_failed_calls_each_say_so(console, page):
    console.open().send("refund 7")
    console.button("Deny…").click()
    console.button("Deny").click()
    expect(console.answers).to_have_count(1)
    console.send("refund 8")
    expect(console.button("Approve")).to_be_visible()
    console.send("fail badly")
    expect(console.calls.locator(".call-state")).to_have_text(["Denied", "Cancelled", "Failed"])


def test_a_call_that_a_crash_cut_says_that_its_outcome_is_unknown(page, tmp_path, gate):
    def replica(port=None):
        return Replica(tmp_path, Path(agents.__file__), port=port, TREADLE_LEASE_SECONDS=1)

    with replica() as first:
        console = Console(page, first.client.url).open()
        with first.client.streaming(f"ship {gate}", "cut", agent="shop") as events:
            next(event for event in events if event.type == "tool_executing")
        expect(console.open("cut").calls).to_have_count(1)
        first.kill()
        with replica(first.port):
            expect(console.calls.locator(".call-state")).to_have_text("Outcome unknown")


def test_the_last_of_three_calls_may_be_approved_first(console, page):
    console.open().send("refund 1 2 3")
    console.button("Approve").last.click()
    states = console.calls.locator(".call-state")
    expect(states).to_have_text(["Waiting for you", "Waiting for you", "Approved · Waits for the other calls"])
    page.reload()
    expect(states).to_have_text(["Waiting for you", "Waiting for you", "Waits for the other calls"])
    expect(console.button("Approve")).to_have_count(2)


def test_denying_what_another_tab_approved_says_so(console, page, client, thread):
    run = client.run("refund 7", thread, agent="shop")["run"]
    page.route("**/events*", lambda route: None)  # so that this tab does not hear of it
    console.open(thread).button("Deny…").click()
    ok(client.decide(run["id"], {"tool_call_id": run["pause"]["pending"][0]["tool_call_id"], "action": "approve"}))
    console.button("Deny").click()
    expect(console.alert).to_contain_text("already decided")
    expect(console.calls).to_contain_text("Approved by the operator")


def test_a_managers_inbox_counts_and_decides_and_the_asker_sees_who_did(page, new_page, guarded, thread):
    asker = Console(page, guarded.url).open().sign_in(token(sub="asker", tenant=thread))
    asker.send("write-off the teapot")
    expect(page.get_by_role("list", name="Background tasks")).to_contain_text("Waits for the role “manager” to decide")

    manager = Console(new_page(), guarded.url).open().sign_in(token(sub="lead", tenant=thread, roles=["manager"]))
    manager.link("Approvals 1").click()
    expect(manager.page.get_by_role("form", name="Decide write_off")).to_contain_text("Asked by asker")
    manager.button("Approve").click()
    expect(manager.page.get_by_text("Nothing waits for you")).to_be_visible()
    expect(manager.link("Approvals")).to_be_visible()

    expect(page.get_by_role("article", name="Task")).to_contain_text("Approved by lead, as manager")
    expect(asker.answers.last).to_contain_text("wrote off the teapot")
