"""From a PostgreSQL address, as libpq and other clients spell it, to asyncpg's arguments.

A connection is never less secure than the address asks. An option that asyncpg does not know goes to the server as a
setting, and the server refuses it by name.
"""

import os
import re
import ssl
from pathlib import Path
from typing import Any

from sqlalchemy import URL

from ...core.errors import ConfigurationError

CONNECT_SECONDS = 10
# These tune other clients, and have no bearing on security or on which database is used.
IGNORED_OPTIONS = re.compile(
    r"connection_limit|fallback_application_name|keepalives.*|load_balance_hosts|pgbouncer|pool_timeout"
    r"|sslcompression|sslsni|supa|tcp_user_timeout"
)


def connection_arguments(url: URL) -> dict[str, dict[str, Any]]:
    """The arguments for each of the address's hosts, by host."""
    options = {
        name: value if isinstance(value, str) else ",".join(value) if name in ("host", "port") else value[-1]
        for name, value in url.query.items()
        if not IGNORED_OPTIONS.fullmatch(name)
    }
    if options.pop("schema", "public") != "public":
        raise _refusal("in place of `schema=NAME`, write `search_path=NAME`")
    if not (timeout := options.pop("connect_timeout", "0")).isdecimal():
        raise _refusal("connect_timeout must be a whole number of seconds")
    shared = {"timeout": int(timeout) or CONNECT_SECONDS, **_tls(options)}

    def arguments(**own: str) -> dict[str, Any]:
        address = url.set(drivername="postgresql", query=options | own)
        return {"dsn": address.render_as_string(hide_password=False), **shared}

    if len(hosts := options.get("host", "").split(",")) == 1:
        return {url.host or hosts[0]: arguments()}
    options.setdefault("target_session_attrs", "read-write")  # a standby is of no use to us
    ports = options.pop("port", "").split(",")
    if len(ports) not in (1, len(hosts)):
        raise _refusal(f"it has {len(hosts)} hosts and {len(ports)} ports")
    named = [f"{host}:{port}" if port else host for host, port in zip(hosts, ports * len(hosts), strict=False)]
    return {host: arguments(host=host) for host in named}


def _tls(options: dict[str, str]) -> dict[str, ssl.SSLContext]:
    """Rewrites the TLS options in asyncpg's terms. Returns a context where it cannot make the right one itself."""
    if options.pop("gssencmode", None) == "require":
        raise _refusal("gssencmode=require is not supported. Use sslmode=verify-full")
    if switch := options.pop("ssl", None):  # as SQLAlchemy, JDBC and Node spell it
        options.setdefault("sslmode", {"true": "verify-full", "false": "disable"}.get(switch.lower(), switch))
    mode = options.get("sslmode") or os.environ.get("PGSSLMODE")
    binding = options.pop("channel_binding", os.environ.get("PGCHANNELBINDING", "prefer"))
    if binding not in ("disable", "prefer", "require"):
        raise _refusal("channel_binding must be disable, prefer or require")
    if binding == "require":
        if mode == "disable":
            raise _refusal("channel_binding=require needs TLS, which sslmode=disable turns off")
        # Binding keeps out a server in the middle. asyncpg cannot bind, so the certificate has to do that.
        mode = options["sslmode"] = "verify-full"

    root = options.get("sslrootcert") or os.environ.get("PGSSLROOTCERT")
    if root == "system" or (mode == "verify-full" and not root and not _has_own_root_certificate()):
        options.pop("sslrootcert", None)
        return {"ssl": _trusting_the_system(options)}
    return {}


def _has_own_root_certificate() -> bool:
    try:
        return (Path.home() / ".postgresql" / "root.crt").exists()
    except (OSError, RuntimeError):  # there is no home folder
        return False


def _trusting_the_system(options: dict[str, str]) -> ssl.SSLContext:
    """Checks the server's certificate and name against the system's authorities."""
    for name in "sslcrl", "ssl_min_protocol_version", "ssl_max_protocol_version":
        if name in options:
            raise _refusal(f"{name} needs sslrootcert=FILE")
    context = ssl.create_default_context()
    context.set_alpn_protocols(["postgresql"])
    if certificate := options.get("sslcert") or os.environ.get("PGSSLCERT"):
        key = options.get("sslkey") or os.environ.get("PGSSLKEY")
        try:
            context.load_cert_chain(certificate, key, options.get("sslpassword", ""))
        except OSError as error:
            raise _refusal(f"its sslcert or sslkey cannot be used: {error}") from None
    return context


def _refusal(cause: str) -> ConfigurationError:
    return ConfigurationError(f"TREADLE_DATABASE_URL: {cause}.")
