"""How an answer's text is set."""

import asyncio
import json

import pytest
from playwright.sync_api import expect

from tests.console.conftest import not_in_firefox
from tests.console.driver import Console
from tests.support.service import ok
from treadle import Agent, Reply
from treadle.core.models import Model
from treadle.testing import ScriptedModel

pytestmark = pytest.mark.slow


@pytest.fixture
def show(console, client, thread):
    def show(answer, question="Well?"):
        messages = [{"content": question}, {"role": "assistant", "content": answer}]
        ok(client.post("/threads", json={"id": thread, "messages": messages}), 201)
        return console.open(thread).answers

    return show


def test_formulas_lists_and_addresses_are_typeset_and_no_character_is_lost(show, page):
    page.set_viewport_size({"width": 360, "height": 800})
    answer = show(
        "So \\(a_1 < b\\) and 2*3*4 at https://example.com/a_b_c.\n\n\\[\n\\frac{x}{y}\n- z\n\\]\n\n$$e^{i\\pi}$$\n\n"
        "2024. A good year\n\n|a|\n|-|\n|one<br>two|\n\n- [x] done\n- [ ] open"
    )
    expect(answer.locator("math")).to_have_text(["a1<b", "xy\N{MINUS SIGN}z", "eiπ"])
    expect(answer.locator("math mfrac")).to_be_visible()
    expect(answer).to_contain_text("2*3*4")
    expect(answer.get_by_role("link")).to_have_attribute("href", "https://example.com/a_b_c")
    assert answer.locator("td").inner_text() == "one\ntwo"
    assert [box.is_checked() for box in answer.get_by_role("checkbox").all()] == [True, False]
    room, needed = answer.locator("ol").evaluate("""(list) => {
        const pen = document.createElement("canvas").getContext("2d");
        pen.font = getComputedStyle(list).font;
        return [parseFloat(getComputedStyle(list).paddingLeft), pen.measureText(`${list.start}. `).width];
    }""")
    assert room >= needed


def test_each_block_runs_in_its_own_direction(show, console):
    arabic, hebrew = "Python هي لغة برمجة سهلة", "שלום לכם API חברים"
    answer = show(f"{arabic}\n\nPlain English\n\n- {hebrew}", question=f"{hebrew}\nPlain English")
    blocks = [
        *(answer.locator("> *").nth(at) for at in range(3)),
        *(console.said.locator("div").nth(at) for at in range(2)),
    ]
    for block, direction in zip(blocks, ["rtl", "ltr", "rtl", "rtl", "ltr"], strict=True):
        expect(block).to_have_css("direction", direction)
    for text, direction in [(arabic, "rtl"), ("English", "ltr"), (hebrew, "rtl")]:
        console.box.fill(text)
        expect(console.box).to_have_css("direction", direction)


def test_json_keeps_its_digits_and_its_order(show):
    written = '{"version": 1.10, "amount": 1234567890123456.78, "2": [], "1": "a, {b}: \\"c\\""}'
    expect(show(written).locator("pre")).to_have_text("{ " + written[1:-1] + " }")


def test_an_answer_beyond_one_request_is_still_rendered(page, serve):
    text = "".join(f"**Part {number}** {'x' * 1000}\n\n" for number in range(300))
    client = serve(Agent(name="long", model=ScriptedModel(text)))
    client.run("Go on.", "long")
    expect(Console(page, client.url).open("long").answers.locator("strong")).to_have_count(300)


def test_an_empty_answer_and_a_proxys_page_are_put_into_words(console, page):
    console.open().send("proxy")
    expect(console.alert).to_have_text("The provider answered 502: 502 Bad GatewayTry again")
    console.send("say")
    expect(page.locator(".run-footer").last).to_contain_text("empty")


class Lister(Model):
    """Writes one list, which stays an open block to its end."""

    name = "lister"

    async def respond(self, request, deltas):
        lines = [f"- **Item {number}** {'and more ' * 8}\n" for number in range(int(request.messages[-1].content))]
        for line in lines:
            deltas.text(line)
            await asyncio.sleep(0.004)
        return Reply(text="".join(lines))


@not_in_firefox("Playwright cannot read a request's body there.")
def test_what_is_sent_for_rendering_grows_only_with_the_answers_length(page, serve):
    console, sent = Console(page, serve(Agent(name="lister", model=Lister())).url), []
    page.on("request", lambda each: each.url.endswith("/markdown") and sent.extend(json.loads(each.post_data)["texts"]))
    console.open().send("1500")
    expect(console.answers.locator("strong")).to_have_count(1500)
    assert sum(map(len, sent)) < 15 * len(sent[-1])
