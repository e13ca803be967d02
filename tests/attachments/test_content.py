"""What a person would see on opening a file is in its text, or named in its notes."""

import datetime
from email.message import EmailMessage

import pytest
from PIL import Image, ImageDraw

from treadle.attachments import split_pages

from . import authored
from .samples import SCAN, archive, pdf, picture_of, saved, text_of, writing


def notes_of(extracted):
    return " ".join(extracted.attributes.get("notes", []))


DOCUMENTS = {
    "openpyxl": (
        authored.openpyxl_workbook,
        [
            "## Orders",
            "| Oslo | £7.00 | columnhidden | 2026-03-01 | 25% |",
            "| Filteredout | 9.5 |",
            "=SUM(B2:B3)",
            "| Hiddensheet | #DIV/0! |",
            "[Comment on Orders!A2] Cellcomment",
            "[Link on Orders!A2] https://example.com/oslo",
            "[Header of Orders] Printheader",
        ],
        ["'Rates' is hidden", "hidden or filtered out", "without a result", "1 picture"],
    ),
    "xlsxwriter": (
        authored.xlsxwriter_workbook,
        [
            "Mergedtitle",
            "| 4 | 00501 |",
            "Richstring",
            "| =A2+A3 | 20 |",
            "Textbox",
            "Cellcomment",
            "Charttitle",
            "Ownsheet",
        ],
        ["without a result"],
    ),
    "python-docx": (
        authored.word_document,
        [
            "# Headline",
            '[Comment by Reviewer on "Commented passage"] Margincomment',
            "~~Struckout~~",
            "1. Numbered",
            "{inserted: Inserted}",
            "{deleted: Deleted}",
            *["Outercell", "Innercell", "Footercell", "Contentcontrol", "Fieldresult", "Textbox", "Equation"],
        ],
        ["1 picture", "tracked changes"],
    ),
    "python-pptx": (
        authored.slide_deck,
        [
            *["Headline", "Speakernote", "Tablecell", "Grouped", "https://example.com/more", "Charttitle"],
            "| Northregion | 41.5 |",
            "Scatter / 3.25 / 8.75",
            "Skippedslide\n(This slide is hidden",
        ],
        ["Left out of the text: 1 picture."],
    ),
}


@pytest.mark.parametrize("library", DOCUMENTS)
def test_a_document_gives_all_its_content_or_a_note(extract, library):
    make, phrases, notes = DOCUMENTS[library]

    result = extract(make())

    assert [phrase for phrase in phrases if phrase not in text_of(result)] == [], text_of(result)
    assert [note for note in notes if note not in notes_of(result)] == []


def test_a_plain_workbook_has_no_notes(extract):
    assert "notes" not in extract(authored.workbook(Sheet=[["a", "b"], [1, 2]])).attributes


def test_a_large_workbook_is_read_as_plain_values(extract):
    rows = [["id", "day", "price", "note"], *([n, datetime.date(2026, 3, 1), 0.1 + 0.2, "a|b"] for n in range(8000))]

    result = extract(authored.workbook(Sheet=rows))

    assert text_of(result).endswith("| 7999 | 2026-03-01 | 0.3 | a\\|b |\n")
    assert result.attributes["tables"] == [{"name": "data", "rows": 8000, "columns": rows[0]}]
    assert "without the sheet's formatting" in notes_of(result)


def test_an_open_document_workbook_gives_its_hidden_rows_and_comments(extract):
    base = "urn:oasis:names:tc:opendocument:xmlns"
    spaces = " ".join(f'xmlns:{name}="{base}:{name}:1.0"' for name in ("office", "text", "table"))
    row = '<table:table-row {}><table:table-cell office:value-type="string">'
    row += "{}<text:p>{}</text:p></table:table-cell></table:table-row>"
    comment = "<office:annotation><text:p>Check this</text:p></office:annotation>"
    rows = row.format("", comment, "Shown") + row.format('table:visibility="filter"', "", "Filteredout")
    sheet = f'<table:table table:name="S">{rows}</table:table>'
    body = f"<office:body><office:spreadsheet>{sheet}</office:spreadsheet></office:body>"
    entries = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest/>",
        "content.xml": f"<office:document-content {spaces}>{body}</office:document-content>",
    }

    text = text_of(extract(archive(entries)))

    assert "Filteredout" in text and "[Comment] Check this" in text


def letter():
    mail = EmailMessage()
    mail["From"], mail["To"], mail["Subject"] = "Renée <renee@example.com>", "help@example.com", "Grüße"
    mail.set_content("Open this in a browser.", cte="base64")
    mail.add_alternative('<p>It costs £24.50. <a href="https://example.com/pay">Pay</a>', "html", "cp1252", "base64")
    mail.add_attachment(pdf(writing("Invoice 4711")), "application", "pdf", filename="invoice.pdf")
    mail.add_attachment("city\nŁódź\n", "csv", "cp1250", filename="cities.csv")
    mail.add_attachment(authored.picture().read(), "image", "png", filename="photo.png")
    mail.add_attachment(b"%PDF-broken", "application", "pdf", filename="broken.pdf")
    earlier = EmailMessage()
    earlier["Subject"] = "Earlier"
    earlier.set_content("Première lettre", cte="quoted-printable")
    mail.add_attachment(earlier)
    return mail


@pytest.mark.parametrize("name", ["letter.EML", "file"])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_an_email_gives_its_headers_body_and_attachments(extract, name, line_end):
    result = extract(letter().as_bytes().replace(b"\n", line_end), name)

    assert result.mime_type == "message/rfc822"
    for phrase in ["From: Renée <", "Subject: Grüße", "£24.50", "example.com/pay", "Invoice 4711", "Łódź", "Première"]:
        assert phrase in text_of(result)
    assert "'photo.png': Its content is left out" in notes_of(result)
    assert "'broken.pdf': The file is corrupt" in notes_of(result)
    assert "guessed" not in notes_of(result)


def test_a_mailbox_gives_every_letter(extract):
    box = (b"From renee@example.com Sun Mar  1 10:00:00 2026\n" + letter().as_bytes() + b"\n") * 2

    assert text_of(extract(box, "inbox.mbox")).count("Invoice 4711") == 2


def test_a_web_page_gives_its_title_and_form_and_names_its_pictures(extract):
    page = b'<title>Order</title><img alt="Logo"><input value="Oslo"><input type=checkbox checked>Gift'
    page += b"<input type=hidden value=x1>"

    result = extract(page, "a.html")

    assert " ".join(text_of(result).split()) == "[Title] Order [Logo][Oslo] [x] Gift"
    assert "1 picture" in notes_of(result)


def test_a_pdf_gives_its_comments_and_links_and_names_its_pictures(extract):
    marks = ["/Subtype /Highlight /Contents (too high)", "/Subtype /Link /A <</S /URI /URI (https://example.com/a)>>"]

    text = text_of(extract(pdf(f"{SCAN} {writing('word ' * 20)}", annotations=marks)))

    assert text.splitlines()[2:] == [
        "[Note] too high",
        "[Link] https://example.com/a",
        "(This page has pictures, which are left out of this text.)",
    ]


def test_each_page_of_a_tiff_is_a_picture_and_an_animation_has_a_note(extract):
    first, *rest = (Image.new("RGB", (20, 20), colour) for colour in ("red", "black", "white"))

    fax, film = (extract(saved(first, kind, save_all=True, append_images=rest)) for kind in ("TIFF", "GIF"))

    assert picture_of(fax, "page-3").getpixel((5, 5)) == (255, 255, 255) and not notes_of(fax)
    assert "3 frames" in notes_of(film)


def test_a_white_drawing_on_nothing_stays_visible(extract):
    ImageDraw.Draw(logo := Image.new("RGBA", (40, 40))).rectangle((0, 0, 15, 39), "white")

    picture = picture_of(extract(saved(logo, "PNG")))

    assert (picture.getpixel((2, 2)), picture.getpixel((38, 2))) == ((255, 255, 255), (0, 0, 0))


def test_a_long_screenshot_says_that_it_was_shrunk(extract):
    assert "shrunk 4.0 times" in notes_of(extract(saved(Image.new("L", (800, 8000)), "PNG")))


def test_a_text_splits_into_its_pages_whatever_they_say(extract):
    text = text_of(extract(pdf(writing("one"), writing("[Page 9]"), "", writing("four"))))

    assert split_pages(text, True) == [(1, "one"), (2, " [Page 9]"), (3, ""), (4, "four")]
    assert split_pages(text, False) == [(None, text)]
