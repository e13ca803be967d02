"""nginx in front of the service."""

import subprocess
from contextlib import contextmanager

from tests.support.servers import free_port, is_listening, require, wait_until

CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path a; uwsgi_temp_path b; scgi_temp_path c;
    server {
        listen 127.0.0.1:PORT;
        client_max_body_size 10k;
        location / { proxy_pass SERVICE; proxy_http_version 1.1; proxy_set_header Host $http_host; }
    }
}"""


@contextmanager
def nginx(service_url, folder):
    port = free_port()
    (folder / "nginx.conf").write_text(CONFIGURATION.replace("PORT", str(port)).replace("SERVICE", service_url))
    with subprocess.Popen([require("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_until(lambda: is_listening(port), "nginx to listen")
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()
