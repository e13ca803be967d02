"""Links that send one signal to one run."""

import hmac
from urllib.parse import quote

from ..core.encoding import to_json
from ..settings import Settings


class SignalLinks:
    def __init__(self, settings: Settings, secret: str) -> None:
        # Never from a request's Host header: a user could then have the link sent to themselves.
        self._base, self._secret = str(settings.public_url or "").rstrip("/"), secret.encode()

    def url(self, run_id: str, name: str) -> str:
        return f"{self._base}/runs/{run_id}/signals/{quote(name, safe='')}?sig={self._signature(run_id, name)}"

    def is_genuine(self, signature: str, run_id: str, name: str) -> bool:
        return hmac.compare_digest(signature.encode(), self._signature(run_id, name).encode())

    def _signature(self, run_id: str, name: str) -> str:
        return hmac.digest(self._secret, to_json(["signal", run_id, name]), "sha256").hex()
