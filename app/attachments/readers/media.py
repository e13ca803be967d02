"""Audio and video."""

import io

from tinytag import TinyTag, UnsupportedFormatError

from .base import Reading, Source


def read(source: Source) -> Reading:
    try:
        duration = TinyTag.get(file_obj=io.BytesIO(source.data), tags=False).duration
    except UnsupportedFormatError:  # the file may play well all the same
        duration = None
    return Reading(attributes={"duration_seconds": round(duration, 3)} if duration else {})
