"""A sender can name a text's encoding, and a guess is never silent."""

import base64

import pytest

from tests.support.service import ok, refused
from treadle import Agent, File, Message, Thread
from treadle.testing import ScriptedModel

from .uploads import about, inline

TEXT = "item,price\nmug,£24.50\n"
DATA = TEXT.encode("cp1252")
PACKED = base64.b64encode(DATA).decode()


def assert_believed(api, file):
    assert api.get(f"/attachments/{file['id']}/text").text == TEXT
    assert file["attributes"]["encoding"] == "cp1252"
    assert not {"encoding_guessed", "notes"} & set(file["attributes"])


def test_a_named_encoding_is_believed_by_every_route(serve):
    api = serve(Agent(name="a", model=ScriptedModel()))
    typed, url = "text/csv; charset=Windows-1252", f"data:text/csv;charset=windows-1252;base64,{PACKED}"

    assert_believed(api, ok(api.post("/attachments", files={"file": ("a.csv", DATA, typed)}), 201))
    for field in ("encoding", "charset"):
        assert_believed(api, ok(api.post("/attachments", files={"file": DATA}, data={field: "cp1252"}), 201))
    sent = [inline(DATA) | {"encoding": "cp1252"}, inline(DATA) | {"charset": "cp1252"}, {"filename": "a", "data": url}]
    ok(api.post("/threads", json={"id": "own", "messages": [about(*sent)]}), 201)
    part = {"type": "file", "mediaType": typed, "url": f"data:;base64,{PACKED}"}
    answer = api.post(
        "/agents/a/ai-sdk", json={"id": "sdk", "messages": [{"id": "m", "role": "user", "parts": [part]}]}
    )
    assert answer.status_code == 200, answer.text

    for thread, count in [("own", 3), ("sdk", 1)]:
        files = [file for m in ok(api.get(f"/threads/{thread}/messages"))["data"] for file in m["attachments"]]
        assert len(files) == count
        for file in files:
            assert_believed(api, file)
    assert "not a known encoding" in refused(
        api.post("/attachments", files={"file": DATA}, data={"encoding": "base64"}), 422
    )


async def test_a_named_encoding_is_believed_in_process(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(DATA)
    message, thread = Message(role="user", content="How much?"), Thread()
    message.add_attachment(DATA, encoding="cp1252")
    message.add_attachment(path, encoding="cp1252")
    message.add_attachment(base64=PACKED, encoding="cp1252")
    message.add_attachment(File("a.csv", DATA, "windows-1252"))
    thread.add_message(message)

    await Agent(model=ScriptedModel()).run(thread)

    assert [await file.read("text") for file in thread.messages[0].attachments] == [TEXT.encode()] * 4


@pytest.mark.parametrize(
    "data", [DATA, ("a,b\n" * 400 + "佐藤,東京\n").encode("cp932"), "Zürich café\n".encode() * 20 + b"\xa3"]
)
def test_a_guess_is_named(extract, data):
    attributes = extract(data, "a.txt").attributes

    assert attributes["encoding_guessed"] is True
    assert f"guessed to be {attributes['encoding']}" in attributes["notes"][0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_is_no_guess(extract, encoding):
    assert set(extract(TEXT.encode(encoding), "a.txt").attributes) == {"encoding", "characters"}


def test_a_wrong_name_is_noted_and_yields_to_a_byte_order_mark(extract):
    assert "1 character could not be made out" in extract(DATA, "a.txt", "utf-8").attributes["notes"][0]
    assert extract(TEXT.encode("utf-16"), "a.txt", "utf-8").parts["text"].read_text("utf-8") == TEXT
