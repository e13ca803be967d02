import sys

import pytest
from PIL import Image, ImageDraw, ImageFont

from treadle import Agent, Capabilities, Message, Thread
from treadle.attachments import Extractor, split_pages
from treadle.settings import MIB, Settings
from treadle.testing import ScriptedModel

from .samples import saved, text_of


def sheet(*lines):
    draw = ImageDraw.Draw(page := Image.new("RGB", (1400, 2000), "white"))
    for number, (left, right) in enumerate(lines):
        draw.text((40, 40 + 70 * number), left, "black", ImageFont.load_default(36))
        draw.text((600, 40 + 70 * number), right, "black", ImageFont.load_default(36))
    return page


@pytest.mark.timeout(300)
async def test_photos_and_scans_give_their_text(tmp_path):
    first, second = sheet(("Coffee", "4.50"), ("Invoice total", "1287.40")), sheet(("Signed in Oslo", ""))
    (tmp_path / "photo").write_bytes(saved(first, "JPEG"))
    (tmp_path / "scan").write_bytes(saved(first, "PDF", save_all=True, append_images=[second.rotate(180)]))
    extractor = Extractor(Settings(_env_file=None, extraction_seconds=240))
    try:
        photo, scan = [await extractor.process(tmp_path / n, n, tmp_path / f"{n}-parts") for n in ("photo", "scan")]
    finally:
        await extractor.aclose()

    assert text_of(photo) == "Coffee 4.50\nInvoice total 1287.40"
    assert "recognised by OCR" in photo.attributes["notes"][0] and "image" in photo.parts
    assert [number for number, text in split_pages(text_of(scan), True) if "Signed in Oslo" in text] == [2]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory limit")
async def test_a_picture_outlives_ocr_that_lacks_memory(tmp_path):
    (tmp_path / "photo").write_bytes(saved(sheet(("Coffee", "4.50")), "JPEG"))
    extractor = Extractor(Settings(_env_file=None, extraction_memory_bytes=300 * MIB))
    try:
        photo = await extractor.process(tmp_path / "photo", "photo", tmp_path)
    finally:
        await extractor.aclose()

    assert set(photo.parts) == {"image", "preview"}
    assert "OCR did not read 1 picture" in photo.attributes["notes"][0]


@pytest.mark.parametrize("kind", ["JPEG", "PDF"])
async def test_a_model_that_cannot_see_reads_a_photo_or_a_scan(kind):
    model, message, thread = (
        ScriptedModel("4.50", capabilities=Capabilities(media=frozenset())),
        Message(role="user"),
        Thread(),
    )
    message.add_attachment(saved(sheet(("Coffee", "4.50")), kind))
    thread.add_message(message)

    await Agent(model=model).run(thread)

    sent = model.requests[0].messages[-1].content
    assert "Coffee 4.50" in sent and "cannot be shown" in sent
