"""The archive of XML parts that a modern Office file is."""

import io
import posixpath
import zipfile
from collections.abc import Callable, Iterator
from xml.etree.ElementTree import Element, fromstring

from .base import LOCKED, Source, Unreadable, left_out

TOO_LARGE = "The file is too large when unpacked."
ENCRYPTED_STREAM = "EncryptedPackage".encode("utf-16-le")
SPACES = {"tab": "\t", "ptab": "\t", "br": " "}


class Package(zipfile.ZipFile):
    def __init__(self, source: Source) -> None:
        self.fp = None  # `ZipFile` looks at this when it is collected
        refuse_if_locked(source.data)
        super().__init__(io.BytesIO(source.data))
        # `zipfile` never unpacks more than the sizes checked here.
        if sum(entry.file_size for entry in self.infolist()) > source.request.memory_bytes:
            raise Unreadable(TOO_LARGE)
        self.names = set(self.namelist())

    def xml(self, name: str) -> Element:
        """A part that is missing reads as an empty one."""
        return fromstring(self.read(name)) if name in self.names else Element("missing")

    def references(self, name: str) -> Element:
        folder, file = posixpath.split(name)
        return self.xml(f"{folder}/_rels/{file}.rels")

    def links(self, name: str, *kinds: str) -> dict[str, str]:
        """The parts of these kinds that a part refers to, by the id of the reference."""
        folder = posixpath.dirname(name)
        return {
            link.get("Id", ""): posixpath.normpath(posixpath.join("/", folder, link.get("Target", ""))).lstrip("/")
            for link in self.references(name)
            if link.get("Type", "").rpartition("/")[2] in kinds
        }

    def edited(self, edit: Callable[[str, bytes], bytes], extra: dict[str, str] | None = None) -> bytes:
        """A copy in which each part has passed through `edit`."""
        with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=0) as copy:
            for name, content in (extra or {}).items():
                copy.writestr(name, content)
            for name in self.namelist():
                copy.writestr(name, edit(name, self.read(name)))
        return file.getvalue()

    def notes(self) -> list[str]:
        """What the package holds that is not text."""
        charts = [name for name in self.names if "/charts/" in name and name.endswith(".xml")]
        figures = {target for chart in charts for target in self.links(chart, "package").values()}
        files = [name.split("/") for name in self.names - figures if not name.endswith("/")]
        media = [path[-1] for path in files if {"media", "Pictures"} & set(path[:-1])]
        recordings = sum(name.lower().endswith((".mp4", ".mov", ".wmv", ".mp3", ".m4a", ".wav")) for name in media)
        embedded = sum("embeddings" in path or path[-1].lower().startswith("afchunk") for path in files)
        return left_out({"picture": len(media) - recordings, "recording": recordings, "embedded file": embedded})

    def chart(self, name: str) -> str:
        """A chart's titles, and each series with its figures or the cells that they come from."""
        chart = self.xml(name)
        lines = [f"[Chart] {'; '.join(paragraphs(chart))}".strip()]
        for series in chart.iterfind(".//{*}ser"):
            values = (
                [found.text or "" for found in part.findall(".//{*}v") or part.findall(".//{*}f")] for part in series
            )
            lines.append(f"[Series] {' / '.join(', '.join(part) for part in values if part)}")
        return "\n".join(lines)


def attribute(element: Element, name: str) -> str:
    """An attribute in whichever namespace. One with a namespace goes first: a slide has both `r:id` and `id`."""
    return next((value for key, value in element.items() if key.endswith(f"}}{name}")), element.get(name, ""))


def paragraphs(element: Element) -> Iterator[str]:
    """The text of each paragraph that has any, in Word's markup or that of drawings."""
    for paragraph in element.iterfind(".//{*}p"):
        pieces = ((piece.tag.rpartition("}")[2], piece.text or "") for piece in paragraph.iterfind(".//{*}r/*"))
        if line := "".join(text if tag == "t" else SPACES.get(tag, "") for tag, text in pieces).strip():
            yield line


def refuse_if_locked(data: bytes) -> None:
    """A password turns the archive into a stream of this name, inside a container of the old format."""
    if not data.startswith(b"PK") and ENCRYPTED_STREAM in data:
        raise Unreadable(LOCKED)
