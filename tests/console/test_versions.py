"""Editing, regenerating and trying again."""

import pytest
from playwright.sync_api import expect

from tests.console.driver import HALF_STORY
from tests.support.service import ok

pytestmark = pytest.mark.slow


def test_regenerations_and_edits_are_versions_of_one_thread(console, page, client, thread):
    client.run(f"roll {thread}", thread, agent="shop")
    console.open(thread)
    for number in (2, 3):
        console.button("Regenerate").click()
        expect(console.answers).to_have_text([f"Roll number {number}."])
        expect(console.versions).to_have_text([f"{number} / {number}"])
    console.button("Edit message").click()
    page.get_by_label("Edited message").fill("say edited")
    page.keyboard.press("Enter")
    expect(console.answers).to_have_text(["edited"])
    expect(console.versions).to_have_text(["2 / 2"])

    console.button("Previous version").click()
    expect(console.versions).to_have_text(["1 / 2", "3 / 3"])
    expect(console.said).to_have_text([f"roll {thread}"])
    console.button("Previous version").last.click()
    expect(console.answers).to_have_text(["Roll number 2."])
    expect(console.button("Previous version").last).to_be_focused()
    expect(page.locator(".run-summary")).to_have_count(1)
    assert console.thread == thread
    assert len(ok(client.get("/threads", params={"q": thread}))["data"]) == 1


def test_a_stopped_answer_and_its_agent_outlast_a_regeneration_and_a_fork(console, page, client, gate):
    console.open().send(str(gate), agent="story")
    expect(console.answers).to_have_text([HALF_STORY])
    console.button("Stop").click()
    console.send(f"roll {gate}", agent="shop")
    expect(console.answers.last).to_have_text("Roll number 1.")
    expect(console.button("Regenerate")).to_have_count(2)
    console.button("Regenerate").last.click()
    expect(console.answers).to_have_text([HALF_STORY, "Roll number 2."])
    for thread in (console.thread, ok(client.post(f"/threads/{console.thread}/fork"), 201)["id"]):
        console.open(thread)
        expect(page.get_by_text("Stopped.")).to_be_visible()
        expect(page.get_by_title("Show the timeline")).to_contain_text(["story", "shop"])

    gate.touch()
    console.button("Regenerate").first.click()
    expect(console.answers).to_contain_text(["word39"])


def test_trying_again_goes_to_the_agent_that_is_chosen(console, page, thread):
    console.open().send(f"flaky {thread}", agent="shop")
    expect(console.alert).to_contain_text("out to lunch")
    console.choose("writer")
    console.button("Try again").click()
    expect(page.get_by_title("Show the timeline")).to_contain_text(["writer"])
    expect(console.alert).to_have_count(0)


def test_an_answer_that_is_stopped_before_its_first_word_can_be_tried_again(console, page, gate):
    console.open().send(f"hang {gate}")
    expect(page.get_by_text("Waiting for scripted to answer")).to_be_visible()
    console.button("Stop").click()
    console.button("Try again").click()
    expect(console.answers).to_have_text([f"You wrote: hang {gate}"])
