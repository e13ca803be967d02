"""Photos, screenshots and drawings. Of an animation, the model sees the first frame."""

import io
import math

from PIL import ExifTags, Image, ImageOps

from ..pages import mark_pages
from .base import Reading, Source, Unreadable
from .jpeg import MAX_PAGE_IMAGES, MODEL_SIDE, PREVIEW_SIDE, to_jpeg
from .ocr import Recogniser

Image.MAX_IMAGE_PIXELS = None  # the request has its own limit

STRIP_ROWS = 256
LEGIBLE_SIDE = 700
NEARLY_WHITE = 240
SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations


def read(source: Source) -> Reading:
    with Image.open(io.BytesIO(source.data)) as image:
        frames = getattr(image, "n_frames", 1)
        picture, (width, height) = _frame(image, source.request.max_pixels)
        reading = Reading(attributes={"width": width, "height": height, "frames": frames})
        reading.pictures["image"] = to_jpeg(picture, MODEL_SIDE)
        if frames > 1 and image.format == "TIFF":  # a fax or a scanned document
            for number in range(2, min(frames, MAX_PAGE_IMAGES) + 1):
                image.seek(number - 1)
                reading.pictures[f"page-{number}"] = to_jpeg(_frame(image, source.request.max_pixels)[0], MODEL_SIDE)
            reading.attributes["pages"] = frames
        if frames > len(reading.pictures) and image.format != "MPO":  # whose other frames are a camera's extras
            reading.notes.append(
                f"The image has {frames:,} frames or pages. All after number {len(reading.pictures)} are left out."
            )
    if (shrunk := max(width, height) / MODEL_SIDE) > 1.5 and min(width, height) / shrunk < LEGIBLE_SIDE:
        reading.notes.append(f"The image was shrunk {shrunk:.1f} times, so small print may be lost.")
    _recognise(source, reading)
    reading.pictures["preview"] = to_jpeg(picture, PREVIEW_SIDE)
    return reading


def _frame(image: Image.Image, max_pixels: int) -> tuple[Image.Image, tuple[int, int]]:
    """The current frame, upright, and its size before it was shrunk."""
    width, height = image.size
    if width * height > max_pixels:
        raise Unreadable(f"The image has too many pixels: {width:,} by {height:,} is over the limit of {max_pixels:,}.")
    factor = max(1, max(width, height) // MODEL_SIDE)
    image.draft(None, (math.ceil(width / factor), math.ceil(height / factor)))  # a JPEG decodes faster when small
    picture = _flatten(image, "white")
    if image.has_transparency_data and not any(picture.convert("L").histogram()[:NEARLY_WHITE]):
        on_black = _flatten(image, "black")  # a white drawing, made for a dark page
        picture = on_black if on_black.getbbox() else picture
    orientation = picture.getexif()[ExifTags.Base.Orientation] = image.getexif().get(ExifTags.Base.Orientation, 1)
    ImageOps.exif_transpose(picture, in_place=True)
    return picture, (height, width) if orientation in SIDEWAYS else (width, height)


def _recognise(source: Source, reading: Reading) -> None:
    ocr = Recogniser(source)
    pages = [ocr.read(jpeg) for jpeg in reading.pictures.values()]
    if any(pages):
        reading.text = mark_pages(pages, "Page") if "pages" in reading.attributes else pages[0]
    reading.notes += ocr.notes()


def read_heic(source: Source) -> Reading:
    try:
        import pillow_heif
    except ImportError:
        raise Unreadable("HEIC images can be read only where the extra `treadle[heic]` is installed.") from None
    pillow_heif.register_heif_opener()
    return read(source)


def _flatten(image: Image.Image, background: str) -> Image.Image:
    """The pixels alone, without metadata: RGB, on a background, and shrunk to near the size that is needed.

    It goes strip by strip, since one whole copy of the largest allowed image would use up the process's memory.
    """
    factor = max(1, max(image.size) // MODEL_SIDE)
    canvas = Image.new("RGB", (math.ceil(image.width / factor), math.ceil(image.height / factor)), background)
    for row in range(0, canvas.height, STRIP_ROWS):
        strip = image.crop((0, row * factor, image.width, min((row + STRIP_ROWS) * factor, image.height)))
        if strip.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
            strip = strip.convert("I").point(lambda value: value / 256)
        strip = strip.convert("RGBA").reduce(factor)
        canvas.paste(strip, (0, row), strip)
    return canvas
