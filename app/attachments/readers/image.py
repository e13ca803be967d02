"""Photos, screenshots and drawings. Of an animation, the model sees the first frame."""

import io
import math

from PIL import ExifTags, Image, ImageOps

from .base import Reading, Source, Unreadable
from .jpeg import MODEL_SIDE, PREVIEW_SIDE, to_jpeg

Image.MAX_IMAGE_PIXELS = None  # the job has its own limit

STRIP_ROWS = 256
SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations


def read(source: Source) -> Reading:
    with Image.open(io.BytesIO(source.data)) as image:
        width, height = image.size
        if width * height > (limit := source.job.max_pixels):
            raise Unreadable(f"The image has too many pixels: {width:,} by {height:,} is over the limit of {limit:,}.")
        frames = getattr(image, "n_frames", 1)
        factor = max(1, max(width, height) // MODEL_SIDE)
        image.draft(None, (math.ceil(width / factor), math.ceil(height / factor)))  # a JPEG decodes faster when small
        picture = _flatten(image)
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)

    picture.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(picture, in_place=True)
    if orientation in SIDEWAYS:
        width, height = height, width
    return Reading(
        attributes={"width": width, "height": height, "frames": frames},
        pictures={"image": to_jpeg(picture, MODEL_SIDE), "preview": to_jpeg(picture, PREVIEW_SIDE)},
    )


def read_heic(source: Source) -> Reading:
    try:
        import pillow_heif
    except ImportError:
        raise Unreadable("HEIC images can be read only where the extra `treadle[heic]` is installed.") from None
    pillow_heif.register_heif_opener()
    return read(source)


def _flatten(image: Image.Image) -> Image.Image:
    """The pixels alone, without metadata: RGB, on white, and shrunk to near the size that is needed.

    It goes strip by strip, since one whole copy of the largest allowed image would use up the worker's memory.
    """
    factor = max(1, max(image.size) // MODEL_SIDE)
    canvas = Image.new("RGB", (math.ceil(image.width / factor), math.ceil(image.height / factor)), "white")
    for row in range(0, canvas.height, STRIP_ROWS):
        strip = image.crop((0, row * factor, image.width, min((row + STRIP_ROWS) * factor, image.height)))
        if strip.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
            strip = strip.convert("I").point(lambda value: value / 256)
        strip = strip.convert("RGBA").reduce(factor)
        canvas.paste(strip, (0, row), strip)
    return canvas
