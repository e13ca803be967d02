import pytest
from PIL import Image, ImageDraw, ImageFont

from treadle.attachments import Extractor, split_pages
from treadle.settings import Settings

from .samples import saved, text_of


def sheet(*lines):
    draw = ImageDraw.Draw(page := Image.new("RGB", (800, 300), "white"))
    for number, (left, right) in enumerate(lines):
        draw.text((40, 40 + 70 * number), left, "black", ImageFont.load_default(36))
        draw.text((600, 40 + 70 * number), right, "black", ImageFont.load_default(36))
    return page


@pytest.mark.timeout(300)
async def test_photos_and_scans_give_their_text(tmp_path):
    first, second = sheet(("Coffee", "4.50"), ("Invoice total", "1287.40")), sheet(("Signed in Oslo", ""))
    (tmp_path / "photo").write_bytes(saved(first, "JPEG"))
    (tmp_path / "scan").write_bytes(saved(first, "PDF", save_all=True, append_images=[second]))
    extractor = Extractor(Settings(_env_file=None, extraction_seconds=240))
    try:
        photo, scan = [await extractor.process(tmp_path / n, n, tmp_path / f"{n}-parts") for n in ("photo", "scan")]
    finally:
        await extractor.aclose()

    assert text_of(photo) == "Coffee 4.50\nInvoice total 1287.40"
    assert "OCR" in photo.attributes["notes"][0] and "image" in photo.parts
    assert [number for number, text in split_pages(text_of(scan), True) if "Signed in Oslo" in text] == [2]
