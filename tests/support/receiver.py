"""A service on loopback that webhooks are sent to."""

import base64
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook as Verifier

from .servers import wait_until

SECRET = "whsec_" + base64.b64encode(b"a signing secret for these tests").decode()


class Receiver(ThreadingHTTPServer):
    """It answers with `status` and `headers`, once `is_open` is set."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.status, self.headers, self.requests, self.is_open = 200, {}, [], threading.Event()
        self.is_open.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.is_open.set()
        self.shutdown()
        self.server_close()

    def events(self, secret=SECRET):
        """Each request's event, checked by the reference library, with its `webhook-id` as `id`."""
        verify = Verifier(secret).verify
        return [verify(body, headers) | {"id": headers["webhook-id"]} for headers, body in list(self.requests)]

    def wait_for(self, count):
        wait_until(lambda: len(self.requests) >= count, f"{count} webhooks")
        return self.events()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver, status = self.server, self.server.status
        receiver.requests.append((dict(self.headers), self.rfile.read(int(self.headers["Content-Length"]))))
        receiver.is_open.wait()
        with suppress(OSError):
            self.send_response(status)
            for name, value in {"Content-Length": "0", **receiver.headers}.items():
                self.send_header(name, value)
            self.end_headers()

    def log_message(self, *_):
        pass
