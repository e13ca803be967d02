import io
import random
import struct
import wave

import pytest

from .samples import SCAN, archive, compound, docx, encrypted_pdf, odt, pdf, picture_of, pptx, text_of, writing, xls


def test_pdf_text_is_marked_by_page(extract):
    result = extract(pdf(writing("one"), "", writing("three")))

    assert text_of(result) == "[Page 1]\none\n\n[Page 2]\n\n\n[Page 3]\nthree\n"
    assert result.attributes["pages"] == 3
    assert set(result.parts) == {"text", "preview"}
    assert picture_of(result, "preview").height == 512


def test_what_was_filled_in_on_a_pdf_is_read(extract):
    annotations = [
        "/Subtype /Widget /FT /Tx /T (f1) /TU (City) /V <FEFF005A00FC0072006900630068>",
        "/Subtype /Widget /FT /Tx /T (unanswered)",
        "/Subtype /Widget /FT /Btn /T (agreed) /V /Yes /AS /Yes /AP <</N <</Yes 1 0 R>> >>",
        "/Subtype /FreeText /Contents (paid in full)",
    ]

    assert text_of(extract(pdf(writing("Form"), annotations=annotations))).splitlines()[1:] == [
        "Form",
        "[Form field] f1 (City): Zürich",
        "[Form field] agreed: Yes",
        "[Note] paid in full",
    ]


def test_only_the_scanned_pages_become_pictures(extract):
    result = extract(
        pdf(writing("Cover"), SCAN, f"{SCAN} {writing('Scanned on 3 May')}", f"{SCAN} {writing('a ' * 40)}")
    )

    assert set(result.parts) == {"text", "preview", "page-2", "page-3"}
    assert result.attributes["scanned_pages"] == 2
    assert "[Page 2]\n(This page is a scan" in text_of(result)
    page = picture_of(result, "page-2")
    assert (page.getpixel((10, 1000)), page.getpixel((page.width - 10, 1000))) == ((0, 0, 0), (255, 255, 255))


def test_page_pictures_are_capped_and_all_scans_are_counted(extract):
    result = extract(pdf(*[SCAN] * 22))

    assert result.reason is None
    assert result.attributes == {"pages": 22, "scanned_pages": 22}
    assert set(result.parts) == {"preview", *(f"page-{number}" for number in range(1, 21))}


def test_a_pdf_may_start_after_stray_bytes(extract):
    assert "Hello" in text_of(extract(b"\r\n" + pdf(writing("Hello")), "a.pdf"))
    assert extract(b"\r\n" + pdf(writing("Hello")), "a.pdf").mime_type == "application/pdf"


def test_docx_headers_and_footers_are_read_once_each(extract):
    result = extract(docx("Body", header1="Draft", header2="Draft", footer1="Ref. 7"))

    assert text_of(result) == "[Header] Draft\n\nBody\n\n[Footer] Ref. 7\n"


def test_slides_are_marked_in_the_order_of_the_show(extract):
    result = extract(pptx("first", "", "third"))

    assert text_of(result) == "[Slide 1]\nfirst\n\n[Slide 2]\n\n\n[Slide 3]\nthird\n"
    assert result.attributes["pages"] == 3


@pytest.mark.parametrize(
    ("data", "mime_type", "phrase"),
    [
        pytest.param(odt("Grüße aus Köln"), "application/vnd.oasis.opendocument.text", "Grüße aus Köln", id="odt"),
        pytest.param(xls("東京", 12.5), "application/vnd.ms-excel", "| 東京 | 12.5 |", id="xls"),
        pytest.param(rb"{\rtf1\ansi Caf\'e9\par}", "application/rtf", "Café", id="rtf"),
    ],
)
def test_other_office_formats_are_known_by_their_content(extract, data, mime_type, phrase):
    result = extract(data, "misnamed.docx")

    assert result.mime_type == mime_type
    assert phrase in text_of(result)


def test_audio_and_video_give_their_duration_and_no_parts(extract):
    def box(kind, content):
        return struct.pack(">I4s", 8 + len(content), kind) + content

    with wave.open(sound := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(40_000))
    film = box(b"ftyp", b"isom\0\0\0\0isommp42") + box(b"moov", box(b"mvhd", struct.pack(">12xII80x", 1000, 2500)))

    for data, mime_type in [(sound.getvalue(), "audio/wav"), (film, "video/mp4")]:
        result = extract(data)
        assert (result.mime_type, result.reason, result.parts) == (mime_type, None, {})
        assert result.attributes == {"duration_seconds": 2.5}


BAD_FILES = {
    "nothing.txt": (b"", "empty"),
    "spaces.txt": (b" \r\n", "no text"),
    "blank.pdf": (pdf("", ""), "blank"),
    "blank.docx": (docx(""), "no text"),
    "garbage.pdf": (b"%PDF-1.7\nnot really", "corrupt"),
    "cut.docx": (docx("Body")[:-40], "corrupt"),
    "cut.odt": (odt("Body")[:-40], "corrupt"),
    "cut.wav": (b"RIFF\x24\0\0\0WAVE" + bytes(4), "corrupt"),
    "cut.mp3": (b"ID3\3" + bytes(100), "corrupt"),
    "locked.docx": (compound("EncryptedPackage", b""), "password"),
    "locked.xlsx": (compound("EncryptedPackage", b""), "password"),
    "noise.csv": (random.Random(1).randbytes(5000), "unknown"),
    "folder.zip": (archive({"a.txt": "a"}), "application/zip"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_unreadable_with_its_reason(extract, name):
    data, cause = BAD_FILES[name]

    result = extract(data, name)

    assert cause in result.reason
    assert (result.size, result.parts) == (len(data), {})


def test_a_zip_bomb_is_too_large_when_unpacked(extract):
    assert "too large when unpacked" in extract(docx("a" * 140_000_000)).reason


def test_a_pdf_is_unreadable_only_if_it_needs_a_password_to_open(extract):
    assert "needs a password" in extract(encrypted_pdf("The total is 7.", b"hush")).reason
    assert "The total is 7." in text_of(extract(encrypted_pdf("The total is 7.", b"")))
