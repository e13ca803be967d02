import io

from PIL import Image
from playwright.sync_api import expect


def test_a_dropped_file_reaches_the_model_and_an_image_has_a_preview(console, page):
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
    with page.expect_download() as download:
        page.get_by_role("link", name="note.txt").click()
    assert download.value.path().read_text() == "The password is walrus."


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
    expect(page.locator(".composer .file")).to_contain_text("Unreadable: ")
