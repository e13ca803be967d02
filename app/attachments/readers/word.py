"""DOCX, with the headers and footers that the converter leaves out."""

import re
import zipfile
from xml.etree import ElementTree

from .base import Reading, Source
from .office import open_package, to_markdown

SPACES = {"tab": "\t", "ptab": "\t", "br": " "}


def read(source: Source) -> Reading:
    with open_package(source) as package:
        body = to_markdown(source.data)
        sections = [_margin(package, "Header"), body, _margin(package, "Footer")]
    return Reading("\n".join(filter(None, sections)))


def _margin(package: zipfile.ZipFile, kind: str) -> str:
    """Each different line once: first, odd and even pages, and every section, have their own copy."""
    names = sorted(name for name in package.namelist() if re.fullmatch(rf"word/{kind}\w*\.xml", name, re.IGNORECASE))
    paragraphs = (found for name in names for found in ElementTree.fromstring(package.read(name)).iterfind(".//{*}p"))
    return "".join(f"[{kind}] {line}\n" for line in dict.fromkeys(map(_line, paragraphs)) if line)


def _line(paragraph: ElementTree.Element) -> str:
    pieces = ((piece.tag.rpartition("}")[2], piece.text or "") for piece in paragraph.iterfind(".//{*}r/*"))
    return "".join(text if tag == "t" else SPACES.get(tag, "") for tag, text in pieces).strip()
