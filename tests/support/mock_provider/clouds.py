"""Stands in for Azure, Bedrock, Vertex and Anthropic's login: their APIs, and the services that issue credentials.

Each credential lasts `lifetime` seconds, and only the latest that was issued is accepted.
"""

import hashlib
import hmac
import json
import re
import struct
import time
import zlib
from base64 import b64encode
from datetime import UTC, datetime
from functools import cache, reduce
from urllib.parse import parse_qs, quote, unquote
from uuid import uuid4

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from .rules import Rejected, require
from .server import KEY, MockProvider
from .steps import Raw

_INVOKE = re.compile(r"/bedrock/model/([^/]+)/invoke-with-response-stream")
_PREDICT = re.compile(r"/vertex/v1/projects/acme/locations/global/publishers/anthropic/models/(.+):streamRawPredict")
_PLAIN = re.compile(
    r"(?:/azure/openai/v1|/azure/anthropic/v1|/bedrock/openai/v1|/anthropic/v1"
    r"|/vertex/v1/(?:publishers/openai/v1(?=/responses)|endpoints/openapi(?=/chat)))(/[a-z/]+)"
)
_SIGNATURE = re.compile(r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)")


class MockCloud(MockProvider):
    def __init__(self, *steps, **options):
        super().__init__(*steps, **options)
        self.lifetime, self.issued = 3600, []
        self._region = f"us-test-{uuid4().int % 10**9}"  # an SDK keeps AWS credentials by region, for the process

    def environment(self, folder):
        """Each chain of credentials is given a source here, and has its other sources switched off."""
        account = {
            "type": "service_account",
            "client_email": "agent@example.com",
            "token_uri": f"{self.url}/login/google",
        }
        (folder / "google.json").write_text(
            json.dumps({**account, "project_id": "acme", "private_key": _private_pem()})
        )
        return {
            "AWS_ACCESS_KEY_ID": "",
            "AWS_SECRET_ACCESS_KEY": "",
            "AWS_CONFIG_FILE": str(folder / "none"),
            "AWS_SHARED_CREDENTIALS_FILE": str(folder / "none"),
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{self.url}/login/aws",
            "AWS_REGION": self._region,
            "AWS_BEDROCK_BASE_URL": f"{self.url}/bedrock/openai/v1",
            "ANTHROPIC_BEDROCK_BASE_URL": f"{self.url}/bedrock",
            "AZURE_TOKEN_CREDENTIALS": "ManagedIdentityCredential",
            "IDENTITY_ENDPOINT": f"{self.url}/login/azure",
            "IDENTITY_HEADER": "of-this-app",
            "AZURE_OPENAI_ENDPOINT": f"{self.url}/azure/",
            "ANTHROPIC_FOUNDRY_BASE_URL": f"{self.url}/azure/anthropic",
            "GOOGLE_APPLICATION_CREDENTIALS": str(folder / "google.json"),
            "GOOGLE_SDK_EXPERIMENTAL_PYTHON_REGIONAL_ACCESS_BOUNDARY_LOOKUP_ENABLED": "false",
            "NO_GCE_CHECK": "true",
            "GOOGLE_CLOUD_PROJECT": "acme",
            "GOOGLE_CLOUD_LOCATION": "global",
            "ANTHROPIC_VERTEX_BASE_URL": f"{self.url}/vertex/v1",
            "ANTHROPIC_BASE_URL": f"{self.url}/anthropic",
            "ANTHROPIC_CONFIG_DIR": str(folder),
            "ANTHROPIC_FEDERATION_RULE_ID": "fdrl_1",
            "ANTHROPIC_ORGANIZATION_ID": "acme",
            "ANTHROPIC_IDENTITY_TOKEN": "of-this-workload",
        }

    def admit(self, path, headers, content):
        path = path.partition("?")[0]
        try:
            if path.startswith("/login/") or path.endswith("/oauth/token"):
                return Raw(json.dumps(self._issue(path, headers, content)), content_type="application/json")
            self._authenticate(path, headers, content)
        except Rejected as error:
            return self._refuse(401, error)
        try:
            return _unwrapped(path, json.loads(content))
        except Rejected as error:
            return self._refuse(400, error)

    def framed(self, request, frames):
        if not _INVOKE.fullmatch(request.path):
            return super().framed(request, frames)
        return aws_stream(aws_event(frame) for frame in frames)

    def _refuse(self, status, error):
        self.rejections.append(str(error))
        return Raw(json.dumps({"message": str(error)}), status, "application/json")

    def _issue(self, path, headers, content):
        if path.endswith("google"):
            assertion = parse_qs(content.decode())["assertion"][0]
            claims = jwt.decode(assertion, _private_key().public_key(), ["RS256"], options={"verify_aud": False})
            require("cloud-platform" in claims["scope"], "the scope is wrong")
        elif path.endswith("azure"):
            require(headers.get("x-identity-header") == "of-this-app", "the app is unknown")
        elif path.endswith("token"):
            require(b"of-this-workload" in content, "the workload is unknown")
        self.issued.append(token := uuid4().hex)
        ends = int(time.time() + self.lifetime)
        if path.endswith("aws"):
            expiration = datetime.fromtimestamp(ends, UTC).isoformat()
            return {"AccessKeyId": "ASIA", "SecretAccessKey": token[::-1], "Token": token, "Expiration": expiration}
        return {"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime, "expires_on": str(ends)}

    def _authenticate(self, path, headers, content):
        authorization = headers.get("authorization", "")
        if signed := _SIGNATURE.fullmatch(authorization):
            require(path.startswith("/bedrock/"), "only Bedrock takes a signature")
            require(headers.get("x-amz-security-token") in self.issued[-1:], "the security token has expired")
            _, scope, names, signature = signed.groups()
            require(
                re.fullmatch(rf"\d{{8}}/{self._region}/bedrock(-mantle)?/aws4_request", scope), "the scope is wrong"
            )
            expected = _sign(
                self.issued[-1][::-1], scope, path, {name: headers[name] for name in names.split(";")}, content
            )
            require("host" in names and signature == expected, "the signature does not match")
        elif path.startswith("/azure/") and "api-key" in headers:
            require(headers["api-key"] == KEY and not authorization, "the key is wrong")
        else:
            require(authorization in [f"Bearer {token}" for token in [KEY, *self.issued[-1:]]], "the token has expired")


def _unwrapped(path, body):
    if hosted := _INVOKE.fullmatch(path) or _PREDICT.fullmatch(path):
        require("anthropic_version" in body and "model" not in body, "the body has the version, and not the model")
        require("cache_control" not in body, "only a block can have a cache marker")
        require(body.get("stream") is (None if path.startswith("/bedrock") else True), "stream is out of place")
        return "/v1/messages", {**body, "model": unquote(hosted[1])}
    require(plain := _PLAIN.fullmatch(path), f"there is no path {path}")
    return f"/v1{plain[1]}", body


def _sign(secret, scope, path, headers, content):
    """Signature Version 4, written out here so that botocore does not check itself."""
    lines = "".join(f"{name}:{' '.join(value.split())}\n" for name, value in headers.items())
    request = "\n".join(["POST", quote(path), "", lines, ";".join(headers), hashlib.sha256(content).hexdigest()])
    text = "\n".join(["AWS4-HMAC-SHA256", headers["x-amz-date"], scope, hashlib.sha256(request.encode()).hexdigest()])
    steps = [*scope.split("/"), text]
    return reduce(lambda key, step: hmac.digest(key, step.encode(), "sha256"), steps, f"AWS4{secret}".encode()).hex()


def aws_frame(headers, payload):
    names = b"".join(
        struct.pack("B", len(name)) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in headers.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(names) + len(body), len(names))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + names + body
    return frame + struct.pack(">I", zlib.crc32(frame))


def aws_event(event):
    payload = {"bytes": b64encode(json.dumps(event).encode()).decode(), "p": "padding"}
    return aws_frame({":message-type": "event", ":event-type": "chunk"}, payload)


def aws_stream(frames):
    """Each frame is sent in two pieces."""
    pieces = (piece for frame in frames for piece in (frame[:21], frame[21:]))
    return Raw(pieces, content_type="application/vnd.amazon.eventstream")


@cache
def _private_key():
    return rsa.generate_private_key(65537, 2048)


def _private_pem():
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return _private_key().private_bytes(*form).decode()
