import re

from playwright.sync_api import expect

from tests.console.agents import shop
from tests.console.driver import HALF_STORY, SCRIPT, WHOLE_STORY
from tests.support.service import ok


def test_a_chat_shows_markdown_and_folded_reasoning(console, page):
    console.open().send("say **Bold** move\n\n```python\nprint(1)\n```")
    expect(console.answers.locator("strong")).to_have_text("Bold")
    expect(console.box).to_have_value("")
    console.button("Copy code").click()
    assert page.evaluate("navigator.clipboard.readText()") == "print(1)\n"

    console.send("think in private")
    expect(console.answers.last).to_have_text("Thought it over.")
    expect(page.locator(".reasoning")).to_have_text("Reasoning")
    page.locator(".reasoning summary").last.click()
    expect(page.locator(".reasoning").last).to_contain_text("in private")
    expect(console.threads.first).to_contain_text("Bold")


def test_a_reload_in_the_middle_of_an_answer_gives_the_text_once_and_keeps_the_draft(console, page, gate):
    console.open().send(str(gate), agent="story")
    expect(console.answers).to_have_text([HALF_STORY])
    console.box.fill("my next question")
    page.reload()
    expect(console.answers).to_have_text([HALF_STORY])
    gate.touch()
    expect(console.answers).to_have_text([WHOLE_STORY])
    expect(console.said).to_have_text([str(gate)])
    expect(console.box).to_have_value("my next question")


def test_stopping_keeps_what_was_said_and_the_thread_goes_on(console, page, gate):
    console.open().send(str(gate), agent="story")
    expect(console.answers).to_have_text([HALF_STORY])
    console.button("Stop").click()
    expect(page.get_by_text("Stopped.")).to_be_visible()
    console.send("say next", agent="shop")
    expect(console.answers).to_have_text([HALF_STORY, "next"])


def test_text_like_a_script_stays_text_and_no_image_is_fetched(console, page, client, thread):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    ok(client.post("/threads", json={"id": thread, "title": SCRIPT}), 201)
    for word in ("think", "fail", "say"):
        client.run(f"{word} {SCRIPT}", thread, agent="shop")
    client.run(f"say ![secret]({client.url}/leak.png) [run](javascript:window.ran=1)", thread, agent="shop")

    console.open(thread)
    expect(console.answers.nth(2)).to_have_text(SCRIPT)
    expect(console.said.first).to_have_text(f"think {SCRIPT}")
    expect(page.get_by_role("heading", level=1)).to_have_text(SCRIPT)
    page.locator(".reasoning summary").first.click()
    page.locator(".call summary").click()
    expect(page.locator(".reasoning").first).to_contain_text(SCRIPT)
    expect(page.locator(".payload pre").last).to_have_text(SCRIPT)
    expect(console.answers.last.get_by_role("link")).to_have_text(["secret"])
    expect(page.locator("main img, body script")).to_have_count(0)
    assert page.evaluate("window.ran") is None
    assert all(url.startswith(client.url) and "leak" not in url for url in requests)


def test_a_failed_model_call_is_explained_and_can_be_tried_again(console, thread):
    console.open().send(f"flaky {thread}")
    expect(console.alert).to_contain_text("The model is out to lunch.")
    console.button("Try again").click()
    expect(console.answers).to_have_text([f"You wrote: flaky {thread}"])
    expect(console.said).to_have_count(1)


def test_a_refused_message_is_explained_and_stays_in_the_box(console):
    console.open().send("long " * 11_000)
    expect(console.alert).to_contain_text("TREADLE_MAX_MESSAGE_BYTES")
    expect(console.box).to_have_value("long " * 11_000)


def test_a_request_whose_answer_is_lost_starts_one_run(console, client):
    console.open().lose_next_answer(is_noticed=True)
    console.send("say once")
    expect(console.answers).to_have_text(["once"])
    assert [message["content"] for message in client.messages(console.thread)] == ["say once", "once"]


def test_a_long_thread_opens_at_its_end_and_loads_the_rest_on_scrolling(console, page, client, thread):
    messages = [{"role": ("user", "assistant")[number % 2], "content": f"line {number}"} for number in range(150)]
    ok(client.post("/threads", json={"id": thread, "messages": messages}), 201)
    console.open(thread)
    expect(console.answers.last).to_have_text("line 149")
    expect(console.answers.last).to_be_in_viewport()
    for shown in (30, 60):
        expect(console.answers).to_have_count(shown)
        top = console.said.first.text_content()
        page.locator(".scroller").evaluate("pane => pane.scrollTo(0, 0)")
        expect(console.answers).not_to_have_count(shown)
        expect(page.get_by_text(top, exact=True).last).to_be_in_viewport()
    expect(console.answers).to_have_text([f"line {number}" for number in range(1, 150, 2)])


def test_threads_are_found_renamed_and_deleted(console, page, client, thread):
    odd_id = f"{thread} #?%é"
    ok(client.post("/threads", json={"id": odd_id, "title": f"Needle {thread}"}), 201)
    ok(client.post("/threads", json={"title": "Hay"}), 201)
    expect(console.open().box).to_be_focused()
    page.keyboard.press("Control+k")
    page.keyboard.type(thread)
    expect(console.threads).to_have_text([f"Needle {thread}"])
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")

    console.button("Rename thread").click()
    page.get_by_role("textbox", name="Title").fill(f"Pin {thread}")
    page.keyboard.press("Enter")
    expect(console.threads).to_have_text([f"Pin {thread}"])
    console.button("Delete thread").click()
    console.button("Delete").click()
    expect(console.threads).to_have_count(0)
    assert ok(client.get("/threads", params={"q": thread}))["data"] == []


def test_a_phone_has_a_drawer_and_nothing_wider_than_its_screen(console, page, client, thread):
    wide = "|" + "column|" * 20 + "\n|" + "-|" * 20 + "\n\n```\n" + "code " * 80 + "\n```\n\n" + "x" * 300
    client.run(f"say {wide}", thread, agent="shop")
    page.set_viewport_size({"width": 360, "height": 700})
    expect(console.open(thread).answers.locator("table")).to_be_visible()
    assert page.locator(".scroller").evaluate("pane => pane.scrollWidth") <= 360
    expect(console.threads).to_have_count(0)
    console.button("Show the menu").click()
    page.get_by_role("link", name="Usage").click()
    expect(console.threads).to_have_count(0)
    expect(page.get_by_role("row", name=re.compile("shop scripted"))).to_be_visible()


def test_usage_shows_the_servers_figures(serve, page):
    client = serve(shop)
    usage = client.run("say one two three")["run"]["usage"]
    page.goto(f"{client.url}/#/usage")
    figures = f"1 run · {usage['prompt_tokens']} in · 3 out"
    expect(page.locator(".bar").last).to_have_accessible_name(re.compile(figures))
    expect(page.get_by_role("cell").nth(-2)).to_have_text(str(usage["total_tokens"]))
    expect(page.get_by_role("cell").last).to_have_text(f"${usage['cost_usd']:.2g}")


def test_the_chosen_theme_outlasts_a_reload(console, page):
    background = "getComputedStyle(document.body).backgroundColor"
    light = console.open().page.evaluate(background)
    console.button("Switch theme").click()
    page.reload()
    expect(page.locator("body")).not_to_have_css("background-color", light)
