"""Attachments without a server, and with a real model."""

import base64

import pytest

from tests.providers.test_local import extra, starter  # noqa: F401
from treadle import Agent, Message, Settings, Thread, ThreadStore
from treadle.main import built_in_assistant
from treadle.testing import ScriptedModel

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
