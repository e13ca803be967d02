"""llama.cpp in a child process, where it can neither crash the service nor hold up its exit."""

import atexit
import json
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

from ...core.errors import ConfigurationError

# Threads that spin while they wait are many times slower as soon as they have to share a core.
_ENVIRONMENT = {"OMP_WAIT_POLICY": "PASSIVE"}


class Server:
    """Serves a GGUF file on a free loopback port until this process ends, however that happens."""

    def __init__(self, weights: Path, context_tokens: int, chat_template: str) -> None:
        self.key = secrets.token_urlsafe(24)
        settings = {
            "weights": str(weights),
            "context_tokens": context_tokens,
            "chat_template": chat_template,
            "key": self.key,
        }
        with tempfile.TemporaryFile() as errors:
            self._process = process = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("child.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                env=_ENVIRONMENT | os.environ,
                start_new_session=True,  # Ctrl-C is for the service, which may still want to finish a run
            )
            assert process.stdin and process.stdout
            atexit.register(self._stop)
            print(json.dumps(settings), file=process.stdin, flush=True)
            address = next((line.strip() for line in process.stdout if line.startswith("http")), None)
            if not address:
                self._stop()
                errors.seek(0)
                reason = errors.readline(500).decode(errors="replace").strip()
                raise ConfigurationError(
                    f"llama.cpp could not load {weights}. Is the file whole, and is there memory for it? {reason}"
                )
        self.base_url = f"{address}/v1"

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def _stop(self) -> None:
        with self._process:
            self._process.kill()
