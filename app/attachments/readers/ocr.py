"""The text in scans and photos, where the extra `ocr` is installed."""

import io
import time
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from statistics import fmean
from typing import Any

from PIL import Image

from .base import Source, count

FLAT_CONTRAST = 16
CONFIDENT = 0.9
SIDE = 1280  # pixels: a whole page then fits the default memory limit, and its print is still legible


class Recogniser:
    """Reads one file's pictures. It stops at half of the time limit, so that a long scan gives its first pages."""

    def __init__(self, source: Source) -> None:
        self._is_on = source.request.ocr and find_spec("rapidocr") is not None
        self._deadline = source.started + source.request.seconds / 2
        self._has_read, self._skipped = False, 0

    @property
    def is_ready(self) -> bool:
        return self._is_on and time.monotonic() < self._deadline

    def read(self, jpeg: bytes) -> str:
        if self.is_ready:
            with suppress(Exception):  # such as too little memory, which must not cost the file its pictures
                text = _recognise(Image.open(io.BytesIO(jpeg)))
                self._has_read |= bool(text)
                return text
        self._skipped += self._is_on
        return ""

    def notes(self) -> list[str]:
        notes = ["Text in pictures was recognised by OCR, and may have mistakes."] if self._has_read else []
        if self._skipped:
            notes.append(f"OCR did not read {count(self._skipped, 'picture')} within its limits of time and memory.")
        return notes


def _recognise(picture: Image.Image) -> str:
    """Line by line. Pieces that stand side by side, as in a receipt, share a line."""
    shades = [shade for shade, pixels in enumerate(picture.convert("L").histogram()) if pixels]
    if shades[-1] - shades[0] < FLAT_CONTRAST:
        return ""
    if _confidence(found := _engine()(picture)) < CONFIDENT:  # it may be upside down
        found = max(found, _engine()(picture.rotate(180)), key=_confidence)
    if not found.txts:
        return ""
    lines: list[list[tuple[float, str]]] = []
    bottom = -1.0
    for box, text in zip(found.boxes, found.txts, strict=True):
        if box[:, 1].mean() > bottom:
            lines.append([])
            bottom = box[:, 1].max()
        lines[-1].append((box[:, 0].min(), text))
    return "\n".join(" ".join(text for _, text in sorted(line)) for line in lines)


def _confidence(found: Any) -> float:
    return fmean(found.scores or [0])


@cache
def _engine() -> Any:
    from rapidocr import RapidOCR

    return RapidOCR(
        params={
            "Global.max_side_len": SIDE,
            "Global.use_cls": False,  # its test of each line's direction turns over a third of a dense page
            "Det.limit_type": "max",  # by default a narrow picture is enlarged without bound
            "Det.limit_side_len": SIDE,
            "Rec.rec_batch_num": 1,
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,
        }
    )
