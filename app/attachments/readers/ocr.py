"""The text in scans and photos, where the extra `ocr` is installed."""

import io
import time
from functools import cache
from importlib.util import find_spec
from typing import Any

from PIL import Image

from .base import Source

NOTE = "Text in pictures was recognised by OCR, and may have mistakes."
FLAT_CONTRAST = 16


def is_available(source: Source) -> bool:
    """OCR stops at half of the time limit, so that a long scan gives its first pages rather than nothing."""
    has_time = time.monotonic() - source.started < source.job.seconds / 2
    return source.job.ocr and has_time and find_spec("rapidocr") is not None


def recognise(jpeg: bytes) -> str:
    """The text of a picture, line by line. Pieces that stand side by side, as in a receipt, share a line."""
    picture = Image.open(io.BytesIO(jpeg))
    if all(lightest - darkest < FLAT_CONTRAST for darkest, lightest in (band.getextrema() for band in picture.split())):  # type: ignore[operator]
        return ""
    found = _engine()(picture)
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


@cache
def _engine() -> Any:
    from rapidocr import RapidOCR

    # Each thread reserves memory that counts against the worker's limit, and larger pictures need more than it allows.
    return RapidOCR(params={"EngineConfig.onnxruntime.intra_op_num_threads": 1, "Global.max_side_len": 1600})
