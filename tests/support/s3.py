"""A real S3-compatible store."""

import json
import uuid
from contextlib import contextmanager

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from .servers import free_port, require, running, scratch_folder, wait_until

KEY = "test"  # both the id and the secret, as conftest.py puts them in the environment


class Store:
    def __init__(self, endpoint, process):
        self.endpoint = endpoint
        self.process = process
        self.client = boto3.Session(KEY, KEY).client(
            "s3",
            endpoint_url=endpoint,
            config=Config(request_checksum_calculation="when_required", retries={"total_max_attempts": 1}),
        )

    def new_bucket(self):
        name = f"test-{uuid.uuid4().hex}"
        self.client.create_bucket(Bucket=name)
        return name

    def keys(self, bucket):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=bucket)
        return sorted(entry["Key"] for page in pages for entry in page.get("Contents", []))

    def takes_writes(self):
        try:
            return self.client.put_object(Bucket=self.new_bucket(), Key="probe", Body=bytes(10_000))
        except (BotoCoreError, ClientError):
            return False


@contextmanager
def seaweed():
    """SeaweedFS, until the block ends. It is slow to start, so share one between tests."""
    weed = require("weed")
    names = [f"{service}.port{kind}" for service in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = {name: free_port() for name in names}
    identity = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": KEY}], "actions": ["Admin"]}
    with scratch_folder() as folder:
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = ports | {
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 2000,  # every bucket takes seven
            "volume.minFreeSpace": 0,
            "filer.localSocket": folder / "filer.sock",
            "s3": "true",
            "s3.config": folder / "s3.json",
            "s3.localSocket": folder / "s3.sock",
            "s3.port.iceberg": 0,
        }
        command = [weed, "server", *(f"-{name}={value}" for name, value in options.items())]
        with running(command, ports["s3.port"], folder / "log", cwd=folder) as process:
            store = Store(f"http://127.0.0.1:{ports['s3.port']}", process)
            # Twice: after its first write, SeaweedFS 4.18 holds back all others until it is 15 s old.
            for _ in range(2):
                wait_until(store.takes_writes, "SeaweedFS to take writes")
            yield store
