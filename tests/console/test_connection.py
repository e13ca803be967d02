"""A network, a provider or another window that does not behave."""

import re
import socket
import threading
from contextlib import suppress
from select import select
from socketserver import ThreadingTCPServer
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.console.driver import HALF_STORY, WHOLE_STORY, Console
from tests.console.proxy import nginx
from tests.support.servers import wait_until
from tests.support.service import ok

pytestmark = pytest.mark.slow

SET_HIDDEN = """(hidden) => {
    Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
}"""


def test_the_text_is_shown_while_its_rendering_hangs(console, page):
    hanging = [True]
    page.route("**/markdown", lambda route: None if hanging else route.continue_())
    console.open().send("say **all** of it")
    expect(console.answers).to_have_text(["**all** of it"])
    hanging.clear()
    expect(console.answers.locator("strong")).to_have_text("all")


def test_a_request_that_is_never_answered_is_made_again(console, page, client, thread):
    client.run("say found", thread, agent="shop")
    page.route("**/console/threads/*", lambda route: None, times=1)
    page.route("**/threads/*/events", lambda route: None, times=1)
    expect(console.open(thread).answers).to_have_text(["found"])
    client.run("say followed", thread, agent="shop")
    expect(console.answers).to_have_text(["found", "followed"])


class Relay(ThreadingTCPServer):
    """Stands between the browser and the service. Its open connections can be made to go silent without closing."""

    daemon_threads = True

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), None)
        self.service, self.generation = ("127.0.0.1", urlsplit(url).port), 0

    def finish_request(self, browser, _):
        generation = self.generation
        with suppress(OSError), socket.create_connection(self.service) as service:
            while data := (source := select([browser, service], [], [])[0][0]).recv(2**16):
                if generation == self.generation:
                    (service if source is browser else browser).sendall(data)


def test_the_page_goes_on_after_all_its_connections_go_silent(browser, client, gate):
    with Relay(client.url) as relay, browser.new_page() as page:  # whose clock no other test shares
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        page.clock.install()
        console = Console(page, f"http://127.0.0.1:{relay.server_address[1]}").open()
        console.send(str(gate), agent="story")
        expect(console.answers).to_have_text([HALF_STORY])
        relay.generation += 1
        gate.touch()
        for _ in range(30):  # each silent connection takes a time limit to be found out
            page.clock.fast_forward(25_000)
            page.wait_for_timeout(500)
            if "word39" in console.answers.text_content():
                break
        expect(console.answers).to_have_text([WHOLE_STORY])
        expect(console.button("Regenerate")).to_be_visible()
        relay.shutdown()


def test_a_wait_for_the_provider_is_explained_and_counted_down(console, page, thread):
    console.open().send(f"busy 45 {thread}")
    status = page.get_by_role("status", name="Working")
    expect(status).to_have_text(re.compile(r"The model did not answer · trying again in \d\d s · attempt 2"))
    expect(status).not_to_have_text(status.text_content())
    console.button("Stop").click()
    expect(page.get_by_text("Stopped.")).to_be_visible()


def test_a_hidden_tab_lets_go_of_its_stream_and_catches_up(console, page, gate):
    console.open().send(str(gate), agent="story")
    expect(console.answers).to_have_text([HALF_STORY])
    with page.expect_event("requestfailed", lambda request: "/events" in request.url):
        page.evaluate(SET_HIDDEN, True)
    gate.touch()
    page.evaluate(SET_HIDDEN, False)
    expect(console.answers).to_have_text([WHOLE_STORY])


def test_seven_windows_on_running_answers_all_work(client, new_page, gate):
    tabs = []
    for _ in range(7):
        run = client.start(str(gate), agent="story")
        tabs.append(Console(new_page(), client.url).open(run["thread_id"]))
        expect(tabs[-1].answers).to_have_text([HALF_STORY])
    tabs[0].button("Stop").click()
    expect(tabs[0].page.get_by_text("Stopped.")).to_be_visible()
    gate.touch()
    for tab in tabs[1:]:
        expect(tab.answers).to_have_text([WHOLE_STORY])


def test_a_second_window_follows_a_message_an_edit_and_a_deletion(console, page, new_page, client, thread):
    client.run("say one", thread, agent="shop")
    other = console.open(thread).tab(new_page)
    other.box.fill("half a thought")
    console.send(f"roll {thread}")
    expect(other.answers).to_have_text(["one", "Roll number 1."])
    expect(console.button("Regenerate")).to_have_count(2)
    console.button("Regenerate").last.click()
    expect(other.answers).to_have_text(["one", "Roll number 2."])
    console.button("Previous version").click()
    expect(other.answers).to_have_text(["one", "Roll number 1."])

    console.button("Delete thread").click()
    console.button("Delete").click()
    expect(other.page.get_by_text("This thread is gone")).to_be_visible()
    other.link("Start a new thread").click()
    expect(other.box).to_have_value("half a thought")


def test_a_reload_during_a_send_sends_it_once_and_empties_the_box(console, page, client, thread):
    console.open().lose_next_answer(is_noticed=False)
    console.send(f"say {thread}")
    wait_until(lambda: ok(client.get("/threads", params={"q": thread}))["data"], "the send")
    page.reload()
    expect(console.answers).to_have_text([thread])
    expect(console.box).to_have_value("")
    assert len(ok(client.get("/threads", params={"q": thread}))["data"]) == 1
    assert len(client.messages(console.thread)) == 2


def test_a_reload_keeps_attached_files_and_an_edit(console, page, client, thread):
    client.run("say one", thread, agent="shop")
    console.open(thread).attach("note.txt", b"The password is walrus.")
    expect(console.button("note.txt")).to_be_visible()
    console.button("Edit message").click()
    page.get_by_label("Edited message").fill("say half an edit")
    page.reload()
    expect(page.get_by_label("Edited message")).to_have_value("say half an edit")
    console.send("read it")
    expect(console.answers.last).to_contain_text("walrus")


def test_the_page_notices_by_itself_that_the_network_is_back(console, page, context):
    expect(console.open().box).to_be_visible()
    context.set_offline(True)
    try:
        console.link("Memories").click()
        expect(page.get_by_text("Reconnecting…")).to_be_visible()
        console.link("New thread").click()  # so that no request is left to be tried again
    finally:
        context.set_offline(False)
    expect(page.get_by_text("Reconnecting…")).to_be_hidden()


def test_behind_nginx_an_answer_streams_and_a_refusal_is_put_into_words(page, client, tmp_path, gate):
    with nginx(client.url, tmp_path) as url:
        console = Console(page, url).open()
        console.send(str(gate), agent="story")
        expect(console.answers).to_have_text([HALF_STORY])
        gate.touch()
        expect(console.answers).to_have_text([WHOLE_STORY])
        console.attach("large.txt", b"x" * 20_000)
        expect(console.alert).to_have_text("That is too large for the proxy in front of the server.")
