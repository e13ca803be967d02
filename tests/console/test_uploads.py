import io
import re

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.attachments.authored import workbook
from tests.attachments.samples import pdf, writing
from tests.console.driver import Console
from tests.support.service import ok, refused
from treadle import Agent, Capabilities, ModelError
from treadle.testing import ScriptedModel


def test_a_dropped_file_reaches_the_model_and_an_image_has_a_preview(console, page, download):
    picture = io.BytesIO()
    Image.new("RGB", (30, 20), "teal").save(picture, "PNG")
    console.open().attach("<b>teal.png", picture.getvalue())
    dragged = page.evaluate_handle("""() => {
        const transfer = new DataTransfer();
        transfer.items.add(new File(["The password is walrus."], "note.txt"));
        return transfer;
    }""")
    console.box.dispatch_event("drop", {"dataTransfer": dragged})
    console.send("read these")

    expect(console.answers).to_contain_text(["The password is walrus."])
    expect(page.locator(".user .file-name")).to_have_text(["<b>teal.png", "note.txt"])
    expect(page.locator(".user img")).to_have_js_property("naturalWidth", 30)
    expect(page.locator(".composer .file")).to_have_count(0)
    console.button("note.txt").click()
    assert download(console.link("Download")) == b"The password is walrus."


def test_a_failed_upload_is_explained_and_holds_the_message_back(console, page):
    console.open().attach("huge.txt", b"x" * 200_000)
    expect(console.alert).to_contain_text("TREADLE_MAX_ATTACHMENT_BYTES")
    console.send("say here it is")
    expect(console.alert.first).to_contain_text("huge.txt is not uploaded")
    expect(console.box).to_have_value("say here it is")
    console.button("Remove huge.txt").click()
    console.button("Send").click()
    expect(console.answers).to_have_text(["here it is"])


def test_an_unreadable_file_says_so(console, page):
    console.open().attach("broken.pdf", b"%PDF-1.7\nnot really")
    expect(page.locator(".composer .file")).to_contain_text("The model cannot read it.")


@pytest.mark.slow
def test_a_pdf_and_a_spreadsheet_can_be_read_with_the_text_that_the_model_got(console, page):
    viewer = page.get_by_role("dialog")
    console.open().attach("terms.pdf", pdf(writing("First page"), writing("Second page")))
    console.button("terms.pdf").click()
    console.button("Next page").click()
    expect(viewer.get_by_alt_text("Page 2 of terms.pdf")).to_have_js_property("naturalHeight", 2000)
    console.button("Text for the model").click()
    expect(viewer.locator("pre")).to_have_text("[Page 1] First page [Page 2] Second page")
    page.keyboard.press("Escape")

    for name, data in [
        ("stock.xlsx", workbook(Stock=[["item", "count"], ["tea; green", 3]])),
        ("stock.csv", b'item;count\r\n"tea; green";3\r\n'),
    ]:
        console.attach(name, data)
        console.button(name).click()
        expect(viewer.locator("th, td")).to_have_text(["item", "count", "tea; green", "3"])
        console.button("Close").click()


def test_only_a_pdfs_own_pages_are_drawn(client):
    file = ok(client.post("/attachments", files={"file": pdf(writing("Only page"))}), 201)
    assert client.get(f"/attachments/{file['id']}/preview", params={"page": 1}).content.startswith(b"\xff\xd8")
    for data, page in [(pdf(writing("Only page")), 2), (b"plain text", 1)]:
        file = ok(client.post("/attachments", files={"file": data}), 201)
        refused(client.get(f"/attachments/{file['id']}/preview", params={"page": page}), 404, "preview_not_found")


@pytest.mark.slow
def test_a_guessed_encoding_and_the_notes_on_a_file_are_shown(console, page):
    console.open().attach("menu.txt", "Crème brûlée à la française, très appréciée: £24.50".encode("cp1252"))
    expect(page.locator(".composer .file")).to_contain_text("Encoding guessed: ")
    console.button("menu.txt").click()
    expect(page.get_by_role("dialog").locator(".notice")).to_contain_text("guess")


@pytest.mark.slow
def test_an_archive_from_a_tool_is_a_file_to_download(console, page, download):
    console.open().send("pack")
    expect(console.calls.locator(".file")).to_have_text(re.compile(r"^invoices.zip\d+ B$"))
    console.button("invoices.zip").click()
    assert download(console.link("Download")).startswith(b"PK")


@pytest.mark.slow
def test_pictures_that_the_model_could_not_be_sent_are_marked(page, serve):
    refusal = ModelError("One picture at most.", "media_rejected", max_images=1)
    model = ScriptedModel(refusal, "Seen.", capabilities=Capabilities(media=frozenset({"image"})))
    console = Console(page, serve(Agent(name="viewer", model=model)).url).open()
    for colour in ("red", "blue"):
        Image.new("RGB", (30, 20), colour).save(picture := io.BytesIO(), "PNG")
        console.attach(f"{colour}.png", picture.getvalue())
    console.send("Compare them.")
    expect(page.locator(".run-footer")).to_contain_text("only told of 1 file")
    expect(page.locator(".file", has_text="Not sent")).to_have_count(1)
