"""What authentication adds to the cheapest request."""

import threading
from collections.abc import Callable
from functools import partial
from statistics import median
from uuid import uuid4

from tests.security.people import KEY, SECRET, bearer, token
from tests.security.test_tokens import Issuer, issued
from tests.support.service import ok

from .meter import Cost, Work, measure, table
from .stage import Service, Stage

REQUESTS, ROUNDS = 20, 7


def cost(service: Service, credential: Callable[[], str | None]) -> Cost:
    def prepare() -> Work:
        headers: list[dict[str, str]] = [bearer(given) if (given := credential()) else {} for _ in range(REQUESTS)]
        return lambda: [ok(service.api.get("/agents/plain-chat", headers=each)) for each in headers]

    return Cost(*(ms / REQUESTS for ms in measure(service.process, prepare)))


def by_credential(on: Stage) -> str:
    with Issuer() as issuer:
        threading.Thread(target=issuer.serve_forever, daemon=True).start()
        issuer.publish("RS256")
        with (
            on.new_service("SQLite") as local,
            on.new_service("SQLite", api_keys=KEY, jwt_secret=SECRET) as with_secrets,
            on.new_service("SQLite", **issuer.settings) as with_key_set,
        ):
            signed, from_issuer = token(), issued()
            cases = {
                "None": partial(cost, local, lambda: None),
                "Service key": partial(cost, with_secrets, lambda: KEY),
                "HS256 JWT": partial(cost, with_secrets, lambda: signed),
                "HS256 JWT, its first use": partial(cost, with_secrets, lambda: token(jti=uuid4().hex)),
                "RS256 JWT by JWKS": partial(cost, with_key_set, lambda: from_issuer),
                "RS256 JWT by JWKS, its first use": partial(cost, with_key_set, lambda: issued(jti=uuid4().hex)),
            }
            rounds = [{name: case() for name, case in cases.items()} for _ in range(ROUNDS)]  # in turns, against drift
        issuer.shutdown()
    costs = {name: Cost(*map(median, zip(*(each[name] for each in rounds), strict=True))) for name in cases}
    rows = ([name, each, f"{each.cpu_ms - costs['None'].cpu_ms:.2f}"] for name, each in costs.items())
    return table("Authentication", ["A request", "CPU added"], rows)
