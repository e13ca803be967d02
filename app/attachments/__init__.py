"""Reading files, and where their bytes are kept."""

from typing import TYPE_CHECKING

from .blobs import Blobs
from .disk import DiskBlobs
from .extractor import Extracted, Extractor
from .pages import split_pages
from .requests import Query
from .s3 import S3Blobs

if TYPE_CHECKING:  # child processes import this package too, and start faster without pydantic
    from ..settings import Settings

__all__ = ["Blobs", "Extracted", "Extractor", "Query", "open_blobs", "split_pages"]


def open_blobs(settings: "Settings") -> Blobs:
    """The store that the settings name. Nothing is created or connected to until it is used."""
    if settings.s3_bucket:
        return S3Blobs(settings.s3_bucket, str(settings.s3_endpoint_url) if settings.s3_endpoint_url else None)
    return DiskBlobs(settings.data_dir.absolute() / "attachments")
