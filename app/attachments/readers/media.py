"""Audio and video."""

import io

from tinytag import TinyTag, UnsupportedFormatError

from .base import CORRUPT, Reading, Source, Unreadable


def read(source: Source) -> Reading:
    try:
        media = TinyTag.get(file_obj=io.BytesIO(source.data), tags=False)
    except UnsupportedFormatError:  # the file may play well all the same
        return Reading()
    if media.duration:
        return Reading(attributes={"duration_seconds": round(media.duration, 3)})
    if media.samplerate or not source.data.startswith((b"RIFF", b"ID3")):  # live recordings state no duration
        return Reading()
    raise Unreadable(CORRUPT)  # a WAV or MP3 with no sound in it, which a provider would refuse
