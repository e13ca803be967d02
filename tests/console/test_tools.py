import re

from playwright.sync_api import expect


def test_a_call_shows_its_progress_its_result_and_its_place_on_the_timeline(console, page, gate):
    console.open().send(f"count {gate}")
    expect(page.locator(".call")).to_contain_text("Counting shelves")
    expect(page.get_by_role("progressbar")).to_have_js_property("position", 0.25)
    page.locator(".call summary").click()
    gate.touch()
    expect(page.locator(".payload pre").last).to_have_text('{ "boxes": 12 }')
    page.get_by_title("Show the timeline").click()
    model = re.compile(r"scripted\d+ in · \d+ out")
    expect(page.get_by_role("list", name="Timeline").get_by_role("listitem")).to_contain_text([model, "count", model])


def test_an_approval_outlasts_a_reload_and_shows_every_digit(console, page):
    order = 2**63 + 1
    console.open().send(f"refund {order}")
    expect(page.get_by_role("form", name="Decide refund")).to_contain_text(str(order))
    page.reload()
    console.button("Approve").click()
    expect(console.answers).to_have_text([f"The tool said: refunded 40 on order {order}"])
    expect(page.get_by_role("form", name="Decide refund")).to_have_count(0)


def test_one_call_is_edited_and_the_other_denied(console, page, client):
    console.open().send("refund 7 8")
    console.button("Edit…").first.click()
    arguments = page.get_by_role("textbox", name="Arguments")
    for wrong, complaint in [("{", "must be JSON"), ('{"order": 7, "amount": "all"}', "amount")]:
        arguments.fill(wrong)
        console.button("Approve with changes").click()
        expect(console.alert).to_contain_text(complaint)
        expect(arguments).to_have_value(wrong)
    arguments.fill('{"order": 7, "amount": 5}')
    console.button("Approve with changes").click()

    expect(page.get_by_role("form", name="Decide refund")).to_have_count(1)
    console.button("Deny…").click()
    page.get_by_label("Reason").fill("too late")
    console.button("Deny").click()
    expect(console.answers).to_contain_text(["too late"])
    results = [message["content"] for message in client.messages(console.thread) if message["role"] == "tool"]
    assert results == ["refunded 5 on order 7", "The user denied this call: too late"]


def test_a_new_message_moves_on_from_a_pause(console, page):
    console.open().send("refund 7")
    expect(console.button("Approve")).to_be_visible()
    console.send("say never mind")
    expect(console.answers).to_have_text(["never mind"])
    expect(console.button("Approve")).to_have_count(0)


def test_a_run_that_a_tool_paused_is_continued(console, page):
    console.open().send("wait")
    expect(page.get_by_text("Paused: the shop is closed")).to_be_visible()
    console.button("Continue").click()
    expect(console.answers).to_contain_text(["The tool said"])


def test_a_member_works_inside_its_delegation_live_and_after_a_reload(console, page):
    console.open().send("delegate refund 7")
    expect(page.locator(".call .call")).to_contain_text("Waiting for you")
    console.button("Approve").click()
    expect(console.answers).to_have_text(["The tool said: The tool said: refunded 40 on order 7"])
    expect(page.locator(".call .prose").last).to_have_text("The tool said: refunded 40 on order 7")

    page.reload()
    page.locator(".call summary").click()
    expect(page.locator(".call .prose").last).to_have_text("The tool said: refunded 40 on order 7")
    expect(console.said).to_have_text(["delegate refund 7"])
