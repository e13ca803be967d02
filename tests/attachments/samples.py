"""Small files of each format, made from scratch."""

import hashlib
import io
import struct
import zipfile

from cryptography.hazmat.decrepit.ciphers.algorithms import ARC4
from cryptography.hazmat.primitives.ciphers import Cipher
from PIL import Image

OFFICE = "http://schemas.openxmlformats.org"
LINKS = f"{OFFICE}/officeDocument/2006/relationships"

SCAN = "q 612 0 0 792 0 0 cm BI /W 2 /H 1 /BPC 8 /CS /G /F /AHx ID 00FF> EI Q"  # black on the left, white on the right
SLOW_DRAWING = "0 0 m 612 792 l 0 792 l 612 0 l B* " * 200_000


def text_of(extracted):
    assert extracted.reason is None
    text = extracted.parts["text"].read_bytes().decode()
    assert len(text) == extracted.attributes["characters"]
    return text


def picture_of(extracted, part="image"):
    assert extracted.reason is None
    picture = Image.open(io.BytesIO(extracted.parts[part].read_bytes()))
    assert (picture.format, picture.mode) == ("JPEG", "RGB")
    return picture


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def writing(text):
    return f"BT /F 12 Tf 72 700 Td ({text}) Tj ET"


def pdf(*pages, annotations=()):
    """One page for each content stream. The annotations go on the first."""
    notes = " ".join(f"{3 + index} 0 R" for index in range(len(annotations)))
    first = 3 + len(annotations)
    kids = " ".join(f"{first + 2 * index} 0 R" for index in range(len(pages)))
    form = f"/AcroForm <</Fields [{notes}]>>" if annotations else ""
    font = "/Resources <</Font <</F <</Type /Font /Subtype /Type1 /BaseFont /Helvetica>> >> >>"
    objects = [
        f"<</Type /Catalog /Pages 2 0 R {form}>>",
        f"<</Type /Pages /Count {len(pages)} /Kids [{kids}] /MediaBox [0 0 612 792] {font}>>",
        *(f"<</Type /Annot /Rect [10 10 200 30] {annotation}>>" for annotation in annotations),
    ]
    for index, content in enumerate(pages):
        objects += [
            f"<</Type /Page /Parent 2 0 R /Contents {len(objects) + 2} 0 R /Annots [{'' if index else notes}]>>",
            f"<</Length {len(content)}>>\nstream\n{content}\nendstream",
        ]
    body, table = "%PDF-1.7\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    return f"{body}{table}trailer <</Root 1 0 R /Size {len(objects) + 1}>>\nstartxref\n{len(body)}\n%%EOF".encode()


def encrypted_pdf(text, password):
    """One page under PDF's oldest cipher, with an owner's password. `password` is the one that opens it."""

    def rc4(key, data):
        return Cipher(ARC4(key), None).encryptor().update(data)

    padding = bytes.fromhex("28bf4e5e4e758a4164004e56fffa01082e2e00b6d0683e802f0ca9fe6453697a")
    owner, allowed, content = b"o" * 32, -64, writing(text).encode()
    key = hashlib.md5((password + padding)[:32] + owner + struct.pack("<i", allowed) + b"id").digest()[:5]
    content_key = hashlib.md5(key + b"\4\0\0\0\0").digest()[:10]  # the content is object 4
    lock = f"/Filter /Standard /V 1 /R 2 /P {allowed} /O <{owner.hex()}> /U <{rc4(key, padding).hex()}>"
    data = pdf(writing(text)).replace(content, rc4(content_key, content))
    return data.replace(b"trailer <<", f"trailer <</Encrypt <<{lock}>> /ID [(id) (id)] ".encode())


def archive(entries):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as package:
        for name, content in entries.items():
            package.writestr(name, content, zipfile.ZIP_STORED if name == "mimetype" else zipfile.ZIP_DEFLATED, 1)
    return file.getvalue()


def _links(kind, targets):
    links = (f'<Relationship Id="r{n}" Type="{LINKS}/{kind}" Target="{target}"/>' for n, target in enumerate(targets))
    return f'<Relationships xmlns="{OFFICE}/package/2006/relationships">{"".join(links)}</Relationships>'


def _package(main, entries):
    types = f'<Types xmlns="{OFFICE}/package/2006/content-types"/>'
    return archive({"[Content_Types].xml": types, "_rels/.rels": _links("officeDocument", [main]), **entries})


def docx(body, **margins):
    def part(template, text):
        namespace = f'xmlns:w="{OFFICE}/wordprocessingml/2006/main"'
        return template.format(namespace, f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>")

    entries = {f"word/{name}.xml": part("<w:hdr {}>{}</w:hdr>", text) for name, text in margins.items()}
    entries["word/document.xml"] = part("<w:document {}><w:body>{}</w:body></w:document>", body)
    return _package("word/document.xml", entries)


def pptx(*slides):
    """The slides' files are numbered backwards, as after reordering."""
    spaces = f'xmlns:p="{OFFICE}/presentationml/2006/main" xmlns:a="{OFFICE}/drawingml/2006/main" xmlns:r="{LINKS}"'
    names = [f"slides/slide{len(slides) - index}.xml" for index in range(len(slides))]
    ids = "".join(f'<p:sldId id="{256 + index}" r:id="r{index}"/>' for index in range(len(slides)))
    entries = {
        "ppt/presentation.xml": f"<p:presentation {spaces}><p:sldIdLst>{ids}</p:sldIdLst></p:presentation>",
        "ppt/_rels/presentation.xml.rels": _links("slide", names),
    }
    for name, text in zip(names, slides, strict=True):
        shape = f"<p:sp><p:txBody><a:p><a:r><a:t>{text}</a:t></a:r></a:p></p:txBody></p:sp>"
        entries[f"ppt/{name}"] = f"<p:sld {spaces}><p:cSld><p:spTree>{shape}</p:spTree></p:cSld></p:sld>"
    return _package("ppt/presentation.xml", entries)


def odt(text):
    base = "urn:oasis:names:tc:opendocument:xmlns"
    content = (
        f'<office:document-content xmlns:office="{base}:office:1.0" xmlns:text="{base}:text:1.0">'
        f"<office:body><office:text><text:p>{text}</text:p></office:text></office:body></office:document-content>"
    )
    return archive({"mimetype": "application/vnd.oasis.opendocument.text", "content.xml": content})


def compound(name, stream):
    """The container of the old Office formats, holding one stream of eight 512-byte sectors."""
    free, end = -1, -2

    def entry(name, kind, child, start, size):
        title = f"{name}\0".encode("utf-16-le")
        return struct.pack("<64sHBBiii36xiQ", title, len(title), kind, 1, free, free, child, start, size)

    signature = bytes.fromhex("d0cf11e0a1b11ae1")
    header = struct.pack("<8s16x5H6x10i", signature, 62, 3, 0xFFFE, 9, 6, 0, 1, 1, 0, 4096, end, 0, end, 0, 0)
    sectors = struct.pack("<10i", -3, end, *range(3, 10), end)
    directory = entry("Root Entry", 5, 1, end, 0) + entry(name, 2, free, 2, 4096) + 2 * entry("", 0, free, 0, 0)
    return header.ljust(512, b"\xff") + sectors.ljust(512, b"\xff") + directory + stream.ljust(4096, b"\0")


def xls(label, number):
    """One sheet with one row."""

    def record(kind, data=b""):
        return struct.pack("<HH", kind, len(data)) + data

    def book(sheet_at):
        sheet = record(0x85, struct.pack("<IHBB", sheet_at, 0, 5, 0) + b"Sheet")
        return record(0x809, struct.pack("<HH12x", 0x600, 5)) + sheet + record(0xA)

    cells = record(0x204, struct.pack("<4HB", 0, 0, 0, len(label), 1) + label.encode("utf-16-le"))
    cells += record(0x203, struct.pack("<3Hd", 0, 1, 0, number))
    sheet = record(0x809, struct.pack("<HH12x", 0x600, 0x10)) + cells + record(0xA)
    return compound("Workbook", book(len(book(0))) + sheet)
