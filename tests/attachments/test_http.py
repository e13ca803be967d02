"""Uploading and downloading."""

import base64
import itertools
import socket
import time

import pytest

from tests.support.servers import wait_until
from tests.support.service import ok, refused, serving
from treadle import Agent, Settings, create_app
from treadle.testing import ScriptedModel

from .samples import pdf, writing
from .uploads import about, inline, upload

LIMIT = 100_000
TEXT = "Grüße aus Köln, > 100% ~ ???\n".encode() * 5


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    settings = Settings(_env_file=None, data_dir=tmp_path_factory.mktemp("data"), max_attachment_bytes=LIMIT)
    with serving(create_app([Agent(model=ScriptedModel.answering(lambda _: "Seen."))], settings=settings)) as api:
        yield api


def attached(api, entry):
    thread = ok(api.post("/threads", json={"messages": [about(entry)]}), 201)
    return api.messages(thread["id"])[0]["attachments"][0]


@pytest.mark.parametrize(
    "data",
    [
        base64.b64encode(TEXT).decode(),
        base64.encodebytes(TEXT).decode().replace("\n", "\r\n"),
        base64.urlsafe_b64encode(TEXT).decode().rstrip("="),
        f"data:image/png;base64,{base64.b64encode(TEXT).decode()}",
        f"DATA:;charset=utf-8;BASE64,{base64.b64encode(TEXT).decode()}",
        "data:," + "".join(f"%{byte:02X}" for byte in TEXT),
    ],
    ids=["base64", "wrapped", "url-safe", "data-url", "upper-case", "percent-encoded"],
)
def test_an_inline_file_is_read_however_it_was_encoded(api, data):
    file = attached(api, {"filename": "note.md", "data": data})

    assert (file["mime_type"], api.get(file["url"]).content) == ("text/markdown", TEXT)


@pytest.mark.parametrize("data", ["not base64!", "A", "ünï", "data:text/plain;base64", "data:;base64,***"])
def test_inline_data_that_cannot_be_decoded_is_refused_by_name(api, data):
    assert "'a.txt'" in refused(api.post_run(about({"filename": "a.txt", "data": data})), 422)


@pytest.mark.parametrize(
    ("name", "data", "mime_type", "words"),
    [
        ("a.md", b"# Title\n", "text/markdown", "# Title"),
        ("a.csv", "name;note\r\nRenée Müller;Crème brûlée à 4,50 €\r\n".encode("cp1252"), "text/csv", "à 4,50 €\n"),
    ],
)
def test_the_type_that_a_client_claims_is_ignored(api, name, data, mime_type, words):
    file = upload(api, data, name)
    text = api.get(f"/attachments/{file['id']}/text")

    assert (file["mime_type"], text.headers["content-type"]) == (mime_type, "text/plain; charset=utf-8")
    assert words in text.text


def test_an_unreadable_file_is_kept_and_says_why_it_has_no_text(api):
    for data, reason in [(b"", "empty"), (b"%PDF-1.7 and no more", "corrupt")]:
        file = upload(api, data, "a.pdf")

        assert (file["status"], api.get(file["url"]).content) == ("unreadable", data)
        assert reason in refused(api.get(f"/attachments/{file['id']}/text"), 404, "text_not_found")


def test_ranges(api):
    url = upload(api, data := bytes(range(256)))["url"]

    for asked, start, end in [
        ("0-0", 0, 1),
        ("10-19", 10, 20),
        ("250-", 250, 256),
        ("-6", 250, 256),
        ("5-999", 5, 256),
    ]:
        part = api.get(url, headers={"Range": f"bytes={asked}"})
        assert (part.status_code, part.content) == (206, data[start:end])
        assert part.headers["content-range"] == f"bytes {start}-{end - 1}/256"
    for asked in ("bytes=256-", "bytes=-0"):
        refused(outside := api.get(url, headers={"Range": asked}), 416)
        assert outside.headers["content-range"] == "bytes */256"
    for asked in ("bytes=0-1,4-5", "lines=1-2", "bytes=9-3", "bytes=-"):
        whole = api.get(url, headers={"Range": asked})
        assert (whole.status_code, whole.content) == (200, data)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.html", b"<html><script>alert(1)</script>Hi"),
        ("a.svg", b'<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)"/>'),
        ("a.png", b"<html><script>alert(1)</script>Hi"),
        ("a.pdf", pdf(writing("Hi"))),
    ],
    ids=["html", "svg", "html-named-png", "pdf"],
)
def test_a_file_that_could_run_only_downloads(api, name, data):
    headers = api.get(upload(api, data, name)["url"]).headers

    assert headers["content-disposition"] == f"attachment; filename*=UTF-8''{name}"
    assert headers["x-content-type-options"] == "nosniff"
    assert "sandbox" in headers["content-security-policy"]


def test_a_files_name_stays_a_name(api):
    file = attached(api, inline(b"hello", '..\\up/ré"port\r\nX-Evil: 1\0.txt'))
    headers = api.get(file["url"]).headers

    assert file["filename"] == 'ré"portX-Evil: 1.txt'
    assert headers["content-disposition"] == "attachment; filename*=UTF-8''r%C3%A9%22portX-Evil%3A%201.txt"


def test_a_second_file_in_one_upload_is_not_silently_dropped(api):
    assert "one file" in refused(api.post("/attachments", files=[("file", b"a"), ("file", b"b")]), 422)
    assert "file" in refused(api.post("/attachments", files={"upload": b"a"}), 422)


def test_the_size_limit_is_exact(api):
    assert upload(api, bytes(LIMIT))["size"] == LIMIT
    refused(api.post("/attachments", files={"file": bytes(LIMIT + 1)}), 413, "attachment_too_large")
    refused(api.post_run(about(inline(bytes(LIMIT + 1)))), 413, "attachment_too_large")
    refused(api.post_run(about(*[inline(b"a")] * 21)), 422, "too_many_attachments")


@pytest.mark.parametrize("chunked", [False, True])
def test_an_upload_over_the_limit_is_refused_before_its_end(api, chunked):
    start = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n' + bytes(2 * LIMIT)
    length, body = (b"Transfer-Encoding: chunked", b"%x\r\n%b\r\n" % (len(start), start))
    if not chunked:
        length, body = b"Content-Length: 9000000000", b""
    head = b"POST /attachments HTTP/1.1\r\nHost: localhost\r\nContent-Type: multipart/form-data; boundary=b\r\n"

    with socket.create_connection(("127.0.0.1", api.base_url.port), timeout=30) as connection:
        connection.sendall(head + length + b"\r\n\r\n" + body)

        assert connection.recv(1000).startswith(b"HTTP/1.1 413")


def test_links_open_one_file_for_a_while_and_are_fresh_each_time(serve):
    api, hasty = (serve(Agent(model=ScriptedModel()), api_keys=["k" * 32], link_seconds=life) for life in (600, 1))
    ann, bob = ({"Authorization": f"Bearer {'k' * 32}", "X-User-Id": name} for name in ("ann", "bob"))
    mine, other = upload(api, b"mine", headers=ann), upload(api, b"other", headers=ann)
    ok(api.post("/threads", json={"id": "t", "messages": [about(mine)]}, headers=ann), 201)

    def link(replica=api):
        return ok(replica.get("/threads/t/messages", headers=ann))["data"][0]["attachments"][0]["url"]

    refused(api.get(link().replace(mine["id"], other["id"])), 401, "link_invalid")
    for method, tail in [*itertools.product(["GET"], ["", "/content", "/text", "/preview"]), ("DELETE", "")]:
        refused(api.request(method, f"/attachments/{other['id']}{tail}", headers=bob), 404, "attachment_not_found")
    refused(api.post_run(about(other), headers=bob), 404, "attachment_not_found")
    brief = link(hasty)
    wait_until(lambda: time.sleep(0.2) or api.get(brief).status_code == 401, "the link to expire")
    assert api.get(link()).content == b"mine"


def test_no_download_may_be_cached(serve):
    api = serve(Agent(model=ScriptedModel()))
    file = upload(api, pdf(writing("Private")))

    for part in ("content", "text", "preview"):
        answer = api.get(f"/attachments/{file['id']}/{part}")
        assert (answer.status_code, answer.headers["cache-control"]) == (200, "private, no-store")
