"""Finding one's way in threads, and all that can happen in one besides questions and answers."""

import re

import pytest
from playwright.sync_api import expect

from tests.attachments.samples import pdf, writing
from tests.console import agents
from tests.console.driver import HALF_STORY, WHOLE_STORY, Console
from tests.support.servers import wait_until
from tests.support.service import ok
from treadle import Agent
from treadle.testing import ScriptedModel

pytestmark = pytest.mark.slow


def lines(length):
    return [{"role": ("user", "assistant")[number % 2], "content": f"line {number}"} for number in range(length)]


def test_a_long_thread_jumps_to_its_start_and_back_returns_to_the_place(console, page, client, thread):
    ok(client.post("/threads", json={"id": thread, "messages": lines(500)}), 201)
    expect(console.open(thread).answers.last).to_have_text("line 499")
    page.locator(".scroller").evaluate("pane => pane.scrollBy(0, -200)")
    console.button("Jump to the start").click()
    expect(console.said.get_by_text("line 0", exact=True)).to_be_in_viewport()
    page.get_by_text("line 40", exact=True).evaluate("line => line.scrollIntoView({ block: 'center' })")
    page.evaluate("new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))")

    console.link("Usage").click()
    page.go_back()
    expect(page.get_by_text("line 40", exact=True)).to_be_in_viewport()
    console.button("Jump to the latest").click()
    expect(page.get_by_text("line 499")).to_be_in_viewport()


def test_a_search_finds_a_title_without_its_accents_and_opens_at_a_message(console, page, client, thread):
    messages = lines(300)
    messages[101]["content"] = f"The lake at Zürich froze in {thread}."
    ok(client.post("/threads", json={"id": thread, "title": "A week in Zürich", "messages": messages}), 201)
    wait_until(lambda: ok(client.get("/search", params={"q": thread}))["data"], "the index")
    console.open().page.get_by_role("searchbox").fill("zurich")
    expect(console.threads).to_have_text(["A week in Zürich"])
    match = page.get_by_role("navigation", name="Matching messages").get_by_role("link")
    expect(match.locator("mark")).to_have_text("Zürich")
    match.click()
    expect(page.locator("[data-found]")).to_contain_text("The lake")
    expect(page.locator("[data-found]")).to_be_in_viewport()


def test_a_title_of_spaces_is_refused_and_an_odd_address_opens(console, page, client):
    ok(client.post("/threads", json={"id": "50%", "title": "Half"}), 201)
    console.visit("threads/50%").button("Rename thread").click()
    page.get_by_role("textbox", name="Title").fill("   ")
    page.keyboard.press("Enter")
    expect(console.alert).to_contain_text("at least one letter")
    assert ok(client.get("/threads/50%25"))["title"] == "Half"


def test_a_message_sent_during_an_answer_waits_its_turn(console, page, gate):
    console.open().send(str(gate), agent="story")
    expect(console.answers).to_have_text([HALF_STORY])
    console.send("say withdrawn", agent="shop")
    console.button("Withdraw this message").click()
    expect(page.get_by_role("article", name="Queued")).to_have_count(0)
    console.send("say next")
    expect(page.get_by_role("article", name="Queued")).to_contain_text("say next")
    gate.touch()
    expect(console.answers).to_have_text([WHOLE_STORY, "next"])
    expect(console.said).to_have_text([str(gate), "say next"])


def test_an_agent_with_an_input_schema_gets_a_form_or_a_template(console, page, client):
    console.open().choose("form")
    console.button("Write JSON").click()
    expect(console.box).to_have_value('{\n  "order": 0,\n  "speed": "standard",\n  "gift": null\n}')
    console.send("order 7")
    expect(console.alert).to_contain_text("The input of form must be JSON")
    console.button("Use the form").click()
    page.get_by_role("spinbutton", name="Order").fill("7")
    page.get_by_role("combobox", name="Speed").select_option(label="express")
    console.button("Send").click()
    expect(console.answers.locator("pre")).to_have_text('{ "total_due": 12 }')
    assert ok(client.get(f"/threads/{console.thread}/runs"))["data"][0]["input"] == {"order": 7, "speed": "express"}


def rows(console):
    console.page.get_by_title("Show the timeline").last.click()
    items = console.page.get_by_role("list", name="Timeline").last.get_by_role("listitem")
    expect(items.first).to_be_visible()
    return items.evaluate_all(
        "rows => rows.map((row) => [+row.ariaLevel, ...[0, 2, 3].map((at) => row.children[at].textContent)])"
    )


def test_the_timeline_puts_each_step_under_its_member(console, gate):
    gate.touch()
    console.open().send(f"both {gate}")
    clerk, porter = (
        [(1, name), (2, "scripted"), (2, tool), (2, "scripted")]
        for name, tool in [("clerk", "count"), ("porter", "fail")]
    )
    assert [(level, label) for level, label, *_ in rows(console)] == [(1, "scripted"), *clerk, *porter, (1, "scripted")]


def test_the_timeline_shows_a_retrys_wait_apart(console, thread):
    console.open().send(f"busy 1.5 {thread}")
    failed, wait, _ = rows(console)
    assert (failed[1:3], wait[1]) == (["scripted", "failed"], "Wait before attempt 2")
    assert float(wait[3].removesuffix(" s")) >= 1.5


def test_a_long_runs_timeline_reaches_its_end(console, page, client, thread):
    result = client.run("sweep", thread, agent="shop")
    assert result["execution"]["more_events_after"]
    console.open(thread).page.get_by_title("Show the timeline").click()
    console.button("Show more").click()
    expect(page.locator(".span-label").last).to_have_text("scripted")
    console.link(result["run"]["id"]).click()
    expect(page.locator(".timeline")).to_contain_text("The first 500 of 703 rows")


def test_an_approval_names_its_member_and_a_denied_call_has_a_row(console, page):
    console.open().send("delegate refund 7")
    expect(page.get_by_role("form", name="Decide refund")).to_contain_text("Asked by clerk")
    console.button("Deny…").click()
    console.button("Deny").click()
    assert [2, "refund", "denied"] in [row[:3] for row in rows(console)]


def test_a_task_shows_its_progress_and_its_follow_up_arrives_by_itself(console, page, gate):
    console.open().send(f"audit {gate}")
    tasks = page.get_by_role("list", name="Background tasks")
    expect(tasks).to_contain_text("Reading ledgers")
    expect(tasks.get_by_role("progressbar")).to_have_js_property("position", 0.75)
    console.send("say meanwhile")
    expect(console.answers.last).to_have_text("meanwhile")
    gate.touch()
    expect(page.get_by_role("article", name="Task")).to_contain_text("audit")
    expect(console.answers.last).to_contain_text("the books balance")
    expect(tasks).to_have_count(0)
    expect(console.said).to_have_count(2)


def test_a_task_can_be_cancelled(console, page, gate):
    console.open().send(f"audit {gate}")
    console.button("Cancel the task audit").click()
    expect(console.calls.locator(".call-state")).to_have_text("Cancelled")


def test_a_workflow_shows_its_steps_and_what_it_waits_for(console, page, client):
    console.open().choose("onboard")
    page.get_by_role("spinbutton", name="Order").fill("7")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Waits for the signal “paid”")).to_be_visible()
    [run] = ok(client.get(f"/threads/{console.thread}/runs"))["data"]
    assert client.post(f"/runs/{run['id']}/signals/paid", json=True).is_success
    expect(page.get_by_role("form", name="Decide send")).to_contain_text("Thank you for order 7")
    console.button("Yes").click()
    expect(console.answers).to_have_text(["Thank you for order 7"])

    page.reload()
    steps = page.get_by_role("list", name="Steps")
    expect(steps.locator(".call-name")).to_have_text(["charge", "paid", "draft", "send"])
    steps.locator("summary").click()
    expect(steps.locator(".prose")).to_have_text("Thank you for order 7")


def test_sources_open_at_their_page(console, page, client, thread):
    file = ok(
        client.post(
            "/attachments",
            files={"file": ("terms.pdf", pdf(writing("Opening hours"), writing(f"Refunds for {thread}")))},
        ),
        201,
    )
    ok(client.post("/knowledge/handbook/documents", json={"attachment_id": file["id"]}), 201)
    console.open().send(f"look-up {thread}", agent="writer")
    console.button("1 terms.pdf · p. 2").click()
    viewer = page.get_by_role("dialog")
    expect(viewer.locator("mark")).to_have_text(f"Refunds for {thread}")
    expect(viewer).to_contain_text("In handbook")
    console.button("Previous page").click()
    expect(viewer).to_contain_text("Opening hours")
    page.keyboard.press("Escape")

    console.send(f"cite {file['id']}")
    console.button("Terms · p. 2").click()
    expect(viewer.get_by_alt_text("Page 2 of terms.pdf")).to_be_visible()
    page.keyboard.press("Escape")
    console.send("cite javascript:window.ran=1")
    console.send("cite https://example.com/terms")
    expect(page.locator("a.source")).to_have_attribute("href", "https://example.com/terms")


def test_a_summary_is_marked_where_it_ends_and_can_be_read(page, serve):
    summarizer = ScriptedModel.answering(lambda request: "They counted lines, one after another, for a long while.")
    client = serve(Agent(name="brief", model=agents.model, summary_model=summarizer))
    ok(client.post("/threads", json={"id": "long", "messages": lines(260)}), 201)
    client.run("say more", "long")
    wait_until(lambda: ok(client.get("/threads/long/summary"))["status"] == "ready", "the summary")
    through = ok(client.get("/threads/long/summary"))["through_sequence"]

    Console(page, client.url).open("long").button("Show the summary").click()
    expect(page.get_by_role("dialog")).to_contain_text("They counted lines")
    page.get_by_role("dialog").get_by_role("button", name="Go to where it ends").click()
    expect(page.locator(".summary-mark")).to_be_in_viewport()
    expect(page.locator(".summary-mark")).to_contain_text(f"{through} messages above")


def test_an_answer_is_rated_with_a_comment_and_shows_its_cost(console, page, client):
    console.open().send("say so")
    expect(page.get_by_title("Show the timeline")).to_have_text(re.compile(r"\d+ tokens · \$0\.\d+$"))
    console.button("Bad answer").click()
    console.button("Add a comment").click()
    page.get_by_role("textbox", name="Comment").fill("Too short.")
    console.button("Save").click()
    expect(page.locator(".feedback")).to_have_text("Too short.")
    page.reload()
    expect(console.button("Bad answer")).to_have_attribute("aria-pressed", "true")
    assert client.messages(console.thread)[-1]["feedback"]["comment"] == "Too short."
    console.button("Bad answer").click()
    expect(page.locator(".feedback")).to_have_count(0)
    assert client.messages(console.thread)[-1]["feedback"] is None


def test_what_staff_and_schedules_write_arrives_and_is_marked(console, page, client, thread):
    client.run("say hello", thread, agent="shop")
    expect(console.open(thread).answers).to_have_count(1)
    ok(client.post(f"/admin/threads/{thread}/messages", json={"content": "A person here."}), 201)
    expect(page.locator(".message", has_text="A person here.").locator(".byline")).to_contain_text("Staff")
    body = {"agent": "shop", "message": "say reminded", "cron": "0 9 1 1 *", "thread_id": thread}
    schedule = ok(client.post("/schedules", json=body), 201)
    ok(client.post(f"/schedules/{schedule['id']}/run"), 202)
    expect(page.locator(".user").last).to_contain_text("Sent by a schedule")
    expect(console.answers.last).to_have_text("reminded")
    ok(client.delete(f"/schedules/{schedule['id']}"), 204)


def test_a_custom_event_is_shown_and_stays_in_the_timeline(console, page):
    console.open().send("report")
    page.get_by_text("1 custom event").click()
    expect(page.locator(".payload")).to_have_text('weather{ "sky": "clear" }')
    page.reload()
    assert "Event: weather" in [label for _, label, *_ in rows(console)]


def test_a_workflow_is_still_followed_while_a_message_waits_behind_it(console, page, client, thread):
    run = client.start(None, thread, agent="onboard", input={"order": 7})
    expect(console.open(thread).page.get_by_text("Waits for the signal")).to_be_visible()
    console.send("say afterwards", agent="shop")
    expect(page.get_by_role("article", name="Queued")).to_be_visible()
    assert client.post(f"/runs/{run['id']}/signals/paid", json=True).is_success
    console.button("No").click()
    expect(console.answers).to_have_text(["Not sent.", "afterwards"])
