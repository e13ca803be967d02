"""Files in an S3-compatible bucket. boto3 is slow to import, so that waits for the first call, in a thread."""

import asyncio
import base64
import hashlib
import io
import os
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import Unavailable
from .blobs import THREADS, MissingBlob, Stream, ThreadedBlobs

if TYPE_CHECKING:
    from types_boto3_s3 import S3Client

FIRST_BYTE_SECONDS = 4  # a person is waiting for each read, so a silent store must not be waited out
READ_STALL_SECONDS = 10
WRITE_STALL_SECONDS = 30  # a store answers an upload only once it is on its disks

# By S3's error code or boto3's class. Their own messages can hold addresses and keys, so they are never passed on.
CAUSES = {
    "NoSuchBucket": "the bucket does not exist",
    "NoSuchKey": "the file is not in the bucket",
    "AccessDenied": "the credentials are not allowed to do this",
    "InvalidAccessKeyId": "the credentials are wrong",
    "SignatureDoesNotMatch": "the credentials are wrong",
    "AuthorizationHeaderMalformed": "the store is in another region than AWS_REGION names",
    "ExpiredToken": "the credentials have expired",
    "NoCredentialsError": "no credentials were found",
    "PartialCredentialsError": "the credentials are incomplete",
    "ParamValidationError": "the bucket's name is not valid",
    "EndpointConnectionError": "it cannot be reached",
    "ConnectTimeoutError": "it cannot be reached",
    "ReadTimeoutError": "it did not answer in time",
    "SSLError": "no secure connection could be made",
}


class S3Blobs(ThreadedBlobs):
    def __init__(self, bucket: str, endpoint: str | None) -> None:
        super().__init__()
        self._bucket = bucket
        self._endpoint = endpoint
        self._connecting = threading.Lock()
        self._clients: dict[int, S3Client] = {}

    async def open(self, key: str, start: int = 0, end: int | None = None) -> AsyncIterator[bytes]:
        if READ_STALL_SECONDS not in self._clients:  # importing boto3 is no delay of the store's
            await self.in_thread(self._client, READ_STALL_SECONDS)
        try:
            async with asyncio.timeout(FIRST_BYTE_SECONDS):
                return await super().open(key, start, end)
        except TimeoutError:
            raise self._failure("ReadTimeoutError") from None

    def _client(self, stall_seconds: int = WRITE_STALL_SECONDS) -> "S3Client":
        with self._connecting:
            if stall_seconds not in self._clients:
                self._clients[stall_seconds] = _connect(self._endpoint, stall_seconds)
            return self._clients[stall_seconds]

    def _put(self, key: str, path: Path) -> None:
        # One streamed request: `upload_file` would hold several 8 MB parts in memory.
        with path.open("rb") as file:
            # A bucket with Object Lock demands a checksum, and this is the one kind that every store knows.
            md5 = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).digest()
            file.seek(0)
            self._client().put_object(
                Bucket=self._bucket, Key=key, Body=file, ContentMD5=base64.b64encode(md5).decode()
            )

    def _open(self, key: str, start: int, end: int | None) -> Stream:
        client = self._client(READ_STALL_SECONDS)
        if start == 0 and end is None:
            return client.get_object(Bucket=self._bucket, Key=key)["Body"]
        last = "" if end is None else max(start, end - 1)
        try:
            return client.get_object(Bucket=self._bucket, Key=key, Range=f"bytes={start}-{last}")["Body"]
        except client.exceptions.ClientError as error:
            if error.response["Error"]["Code"] != "InvalidRange":
                raise
            return io.BytesIO()

    def _delete_folder(self, prefix: str) -> None:
        # One by one: a batch needs a checksum that several stores refuse, and a folder holds few files.
        for page in self._client().get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=f"{prefix}/"):
            for entry in page.get("Contents", []):
                self._client().delete_object(Bucket=self._bucket, Key=entry["Key"])

    def _check(self) -> None:
        # The answer to `head_bucket` has no body, so it would not say what is wrong.
        self._client(READ_STALL_SECONDS).list_objects_v2(Bucket=self._bucket, MaxKeys=1)

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError
        from urllib3.exceptions import SSLError  # which boto3 lets through in the middle of a download

        try:
            yield
        except (BotoCoreError, ClientError, OSError, SSLError) as error:
            code = error.response["Error"].get("Code", "") if isinstance(error, ClientError) else type(error).__name__
            raise self._failure(code) from None

    def _failure(self, code: str) -> Unavailable:
        cause = CAUSES.get(code, "the request failed")
        failure = MissingBlob if code == "NoSuchKey" else Unavailable
        return failure(f"The S3 store (bucket {self._bucket!r}) failed: {cause} ({code}).")


def _connect(endpoint: str | None, stall_seconds: int) -> "S3Client":
    import boto3
    from botocore.config import Config

    # Three outlast a SeaweedFS that has just started. Two, with the pause between them, fit before a read's deadline.
    attempts = 3 if stall_seconds == WRITE_STALL_SECONDS else 2
    config = Config(
        connect_timeout=5,  # also the longest stall in sending
        read_timeout=stall_seconds,
        retries={"mode": "standard", "total_max_attempts": attempts},
        max_pool_connections=THREADS,
        # Several S3-compatible stores refuse the checksums that boto3 sends by default.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    # AWS's other tools, and the hosts that set it, use this name. boto3 reads only AWS_DEFAULT_REGION.
    session = boto3.Session(region_name=os.environ.get("AWS_REGION") or None)
    try:
        return session.client("s3", endpoint_url=endpoint, config=config)
    except ValueError:
        raise Unavailable("The S3 store's region or endpoint is not valid. A host's name cannot hold `_`.") from None
