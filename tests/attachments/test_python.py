"""Attachments without a server, and with a real model."""

import base64

import pytest

from tests.providers.test_local import extra, starter  # noqa: F401
from treadle import Agent, Message, Settings, Thread, ThreadStore, ToolContext, TreadleError
from treadle.main import built_in_assistant
from treadle.testing import ScriptedModel, call

from .samples import docx, pdf, writing
from .uploads import about, upload


async def test_text_stays_text_and_a_corrupt_pdf_spoils_only_itself(tmp_path):
    message, good = Message(role="user", content="Read these."), pdf(writing("The vault code is 4711."))
    message.add_attachment("test", "word.txt")
    message.add_attachment(good[:40], "bad.pdf")
    message.add_attachment(base64=base64.b64encode(good).decode(), filename="good.pdf")
    message.add_attachment("data:text/plain;base64,aGVsbG8=", "url.txt")
    (thread := Thread()).add_message(message)
    store, model = ThreadStore(settings=Settings(_env_file=None, data_dir=tmp_path)), ScriptedModel("Seen.")

    await store.save(thread)
    await Agent(model=model, session_store=store).run(loaded := await store.get(thread.id))
    await store.aclose()

    statuses = [file.status for file in loaded.messages[0].attachments]
    assert statuses == ["processed", "unreadable", "processed", "processed"]
    for words in ("\ntest\n", "corrupt", "4711", "\nhello\n"):
        assert words in model.requests[0].messages[0].content


@pytest.mark.timeout(900)
def test_the_starter_answers_a_question_about_a_docx(serve, starter):  # noqa: F811
    api = serve(built_in_assistant(), model="local:starter")
    file = upload(api, docx("The spring meeting takes place in Lisbon. The budget is 4200 euros."), "plan.docx")

    result = api.run(about(file, text="Where does the spring meeting take place?"))

    assert ("Lisbon" in result["content"], result["execution"]["tool_calls"]) == (True, [])


@pytest.mark.parametrize("stored", [True, False])
async def test_a_file_and_its_text_stay_in_reach_however_long_the_thread_grows(tmp_path, stored):
    def files(ctx: ToolContext) -> list:
        return [file.filename for file in ctx.attachments]

    store = ThreadStore(settings=Settings(_env_file=None, data_dir=tmp_path))
    model = ScriptedModel(*[call("files"), "Seen."] * 3)
    agent = Agent(model=model, tools=[files], max_history_messages=4, session_store=store if stored else None)
    thread = Thread(messages=[Message(role="user", content="Here.")])
    thread.messages[0].add_attachment("<html><body><p>Hello</p></body></html>", "page.html")
    for _ in range(3):
        assert (await agent.run(thread)).execution.tool_calls[0].result == ["page.html"]
        thread.add_message(Message(role="user", content="Again."))

    (file,) = thread.messages[0].attachments
    assert (await file.read("text")).strip() == b"Hello"
    with pytest.raises(TreadleError, match="no part 'preview'"):
        await file.read("preview")
    await store.aclose()
