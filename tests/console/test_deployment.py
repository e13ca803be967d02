"""The console and the client behind authentication, under a prefix, from another origin, and across a restart."""

from pathlib import Path

import pytest
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from playwright.sync_api import expect

from tests.console import agents
from tests.console.conftest import not_in_firefox
from tests.console.driver import HALF_STORY, WHOLE_STORY, Console
from tests.support.service import Replica, serving
from treadle import Settings, create_app

pytestmark = pytest.mark.slow

KEY = "a-key-for-the-console-tests"


@pytest.fixture(scope="module")
def site():
    """The address of someone's own page, on another origin than the service."""
    app = FastAPI()
    app.get("/")(lambda: HTMLResponse("<output></output>"))
    with serving(app) as client:
        yield client.url


@pytest.fixture(scope="module")
def mounted(tmp_path_factory, site):
    settings = Settings(
        data_dir=tmp_path_factory.mktemp("mounted"), api_keys=[KEY], cors_origins=[site], _env_file=None
    )
    host = FastAPI()
    host.mount("/agents/v1", create_app([agents.shop], settings=settings))
    with serving(host) as client:
        client.headers["Authorization"] = f"Bearer {KEY}"
        yield client


def test_the_console_asks_for_a_key_and_works_under_a_prefix(page, mounted):
    console = Console(page, f"{mounted.url}/agents/v1").open()
    console.sign_in("wrong")
    expect(console.alert).to_contain_text("key")
    console.sign_in(KEY, user="zoë-李")
    console.send("say **hello**")
    expect(console.answers.locator("strong")).to_have_text("hello")
    page.reload()
    expect(console.answers).to_have_text(["hello"])
    owned = mounted.get("/agents/v1/threads", headers={"X-User-Id": "zoë-李".encode()}).json()["data"]
    assert [thread["id"] for thread in owned] == [console.thread]
    console.button("Sign out").click()
    expect(page.get_by_label("Key or token")).to_be_visible()


def test_markdown_is_rendered_only_for_those_who_may_use_the_service(mounted):
    response = mounted.post("/agents/v1/console/markdown", json={"texts": ["a"]}, headers={"Authorization": ""})
    assert response.status_code == 401


def test_another_origin_imports_the_client_and_approves_a_call(page, site, mounted):
    page.goto(site)
    outcome = page.evaluate(
        """async ([url, token]) => {
            const { Transcript, Treadle } = await import(url);
            const treadle = new Treadle({ token: async () => token });
            const transcript = new Transcript();
            const run = await treadle.start("a b", { message: "delegate refund 7", create_thread: true });
            let last;
            for await (last of treadle.events(run.id)) transcript.apply(last);
            const [{ tool_call_id }] = last.data.run.pause.pending;
            await treadle.continue(run.id, { decisions: [{ tool_call_id, action: "approve" }] });
            for await (const event of treadle.events(run.id, { after: last.id })) transcript.apply(event);
            const { name, status, code } = await treadle.cancel("nothing").catch((error) => error);
            return [transcript.text, transcript.messages.map(({ role }) => role), [name, status, code]];
        }""",
        [f"{mounted.url}/agents/v1/client.js", KEY],
    )
    assert outcome == [
        "The tool said: The tool said: refunded 40 on order 7",
        ["user", "assistant", "tool", "assistant"],
        ["TreadleError", 404, "run_not_found"],
    ]


@not_in_firefox("Its log of a refused origin is taken for an uncaught error.")
def test_another_origin_gets_links_that_work_and_a_hint_if_it_is_not_listed(page, site, mounted):
    script = """async ([url, token]) => {
        const { Treadle } = await import(url);
        const treadle = new Treadle({ token, patienceMs: 0 });
        const read = async (file) => (await fetch(treadle.link(file.url))).text();
        return treadle.upload(new File(["Teapot"], "note.txt")).then(read, (error) => error.message);
    }"""
    arguments = [f"{mounted.url}/agents/v1/client.js", KEY]
    page.goto(site)
    assert page.evaluate(script, arguments) == "Teapot"
    page.goto(unlisted := site.replace("127.0.0.1", "localhost"))
    assert f"{unlisted} is not in its TREADLE_CORS_ORIGINS" in page.evaluate(script, arguments)


def test_the_client_waits_out_a_gateway_and_a_stream_cut_inside_a_frame(page, site, mounted):
    run = mounted.post(
        "/agents/v1/threads/cut/runs", json={"message": "say é one two three", "create_thread": True, "stream": False}
    ).json()["run"]
    whole = mounted.get(f"/agents/v1/runs/{run['id']}/events").content
    failures = [
        {"status": 502, "body": "<h1>Bad Gateway</h1>"},
        {"body": whole[: whole.index(b'"content_chunk":"two')], "content_type": "text/event-stream"},
        {"status": 503},
    ]
    page.route("**/events", lambda route: route.fulfill(**failures.pop(0)) if failures else route.continue_())
    page.goto(site)
    chunks = page.evaluate(
        """async ([url, token, runId]) => {
            const { Treadle } = await import(url);
            const chunks = [];
            for await (const { data } of new Treadle({ token }).events(runId)) chunks.push(data.content_chunk ?? "");
            return chunks.join("");
        }""",
        [f"{mounted.url}/agents/v1/client.js", KEY, run["id"]],
    )
    assert (chunks, failures) == ("é one two three", [])


def test_the_console_and_a_native_event_source_carry_on_across_a_restart(page, context, site, tmp_path, gate):
    def replica(port=None):
        settings = {"API_KEYS": KEY, "CORS_ORIGINS": site, "SHUTDOWN_SECONDS": 0, "LEASE_SECONDS": 1}
        environment = {f"TREADLE_{name}": value for name, value in settings.items()}
        return Replica(tmp_path, Path(agents.__file__), port=port, **environment)

    with replica() as first, context.new_page() as other:
        console = Console(page, first.client.url).open()
        console.sign_in(KEY)
        console.send(str(gate), agent="story")
        expect(console.answers).to_have_text([HALF_STORY])

        runs = first.client.get(f"/threads/{console.thread}/runs", headers={"Authorization": f"Bearer {KEY}"})
        other.goto(site)
        other.evaluate(
            """async ([origin, path]) => {
                const { Transcript } = await import(`${origin}/client.js`);
                const transcript = new Transcript();
                window.source = new EventSource(origin + path);
                for (const type of ["llm_stream_chunk", "message_discarded", "execution_resumed"]) {
                    source.addEventListener(type, ({ data }) => {
                        transcript.apply(JSON.parse(data));
                        document.querySelector("output").value = transcript.text;
                    });
                }
            }""",
            [first.client.url, runs.json()["data"][0]["events_url"]],
        )
        expect(other.locator("output")).to_have_text(HALF_STORY)

        first.process.terminate()
        first.process.wait()
        expect(page.get_by_text("Reconnecting…")).to_be_visible()
        gate.touch()
        with replica(first.port):
            expect(console.answers).to_have_text([WHOLE_STORY])
            expect(page.get_by_text("Reconnecting…")).to_be_hidden()
            other.wait_for_function("source.readyState === EventSource.CLOSED")
            expect(other.locator("output")).to_have_text(WHOLE_STORY)


def test_a_sign_in_that_outlived_authentication_can_be_left(page, client):
    console = Console(page, client.url).open()
    page.evaluate("""localStorage.setItem("treadle:/:credentials", '{"userId": "ann"}')""")
    page.reload()
    expect(console.alert.first).to_contain_text("Authentication is off")
    console.button("Sign out").click()
    expect(console.box).to_be_visible()
