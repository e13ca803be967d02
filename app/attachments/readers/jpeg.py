"""The pictures that are made from a file."""

import io

from PIL import Image

MODEL_SIDE = 2000  # the most that Anthropic takes in a request with many images; other providers take more
PREVIEW_SIDE = 512
MAX_PAGE_IMAGES = 20
TARGET_BYTES = 1_000_000  # twenty of these, in base64, fit into one request


def to_jpeg(picture: Image.Image, side: int) -> bytes:
    """An RGB picture, scaled down to fit a square. Colour keeps its full resolution, or small text would smear."""
    picture = picture.copy()
    picture.thumbnail((side, side), Image.Resampling.LANCZOS)
    for quality in (90, 75, 50, 25):
        jpeg = io.BytesIO()
        picture.save(jpeg, "JPEG", quality=quality, subsampling="4:4:4")
        if jpeg.tell() <= TARGET_BYTES:
            break
    return jpeg.getvalue()
