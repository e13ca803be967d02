"""Service keys and JWTs."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from tests.security.people import KEY, SECRET, bearer, desk, token
from tests.support.servers import wait_until
from tests.support.service import ok, refused

ISSUER, AUDIENCE = "https://issuer.example", "desk"
KEYS = {
    "RS256": rsa.generate_private_key(65537, 2048),
    "ES256": ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate(),
}


def whoami(api, credentials, **headers):
    return api.post("/threads", headers=bearer(credentials) | headers)


def test_a_key_acts_for_the_named_user_or_for_itself(api):
    assert ok(whoami(api, KEY), 201)["user_id"] is None
    assert ok(whoami(api, KEY, **{"X-User-Id": "zoë".encode()}), 201)["user_id"] == "zoë"
    refused(whoami(api, KEY, **{"X-User-Id": ""}), 422)


def test_a_token_acts_for_its_subject_alone(api):
    assert ok(whoami(api, token(), **{"X-User-Id": "bob"}), 201)["user_id"] == "ann"


@pytest.mark.parametrize(
    "credentials",
    [
        pytest.param(KEY[:-1], id="part of a key"),
        pytest.param("a.b.c", id="no JWT"),
        pytest.param(token(SECRET[::-1]), id="another secret"),
        pytest.param(token(None, "none"), id="unsigned"),
        pytest.param(token(KEYS["RS256"], "RS256"), id="another algorithm"),
        pytest.param(token(exp=None), id="no expiry"),
        pytest.param(token(exp="never"), id="odd expiry"),
        pytest.param(token(nbf=2**40), id="not yet valid"),
        pytest.param(token(sub=None), id="no subject"),
        pytest.param(token(sub=""), id="the operator's empty name"),
        pytest.param(token(sub="a\0"), id="NUL"),
        pytest.param(token(sub="\ud800"), id="lone surrogate"),
        pytest.param(token(sub=7), id="number"),
        pytest.param(token(aud="another-app"), id="an audience while we have none"),
    ],
)
def test_bad_credentials_are_refused(api, credentials):
    refused(response := whoami(api, credentials), 401)
    assert response.headers["www-authenticate"] == "Bearer"


def test_clocks_may_differ_a_little_and_a_remembered_token_still_expires(api):
    ok(whoami(api, token(iat=time.time() + 5, nbf=time.time() + 5)), 201)
    refused(whoami(api, token(exp=time.time() - 60)), 401, "token_expired")
    ok(whoami(api, nearly := token(exp=int(time.time()) - 7)), 201)
    wait_until(lambda: api.get("/agents", headers=bearer(nearly)).status_code == 401, "expiry")


class Issuer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _KeysHandler)
        self.fetches, self.broken, self.keys = 0, None, []
        url = f"http://127.0.0.1:{self.server_port}/keys"
        self.settings = {"jwks_url": url, "jwt_issuer": ISSUER, "jwt_audience": AUDIENCE}

    def publish(self, *algorithms):
        self.keys = [
            jwt.get_algorithm_by_name(name).to_jwk(KEYS[name].public_key(), as_dict=True) | {"kid": name}
            for name in algorithms
        ]


class _KeysHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, body = self.server.broken or (200, json.dumps({"keys": self.server.keys}))
        self.server.fetches += 1
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def issuer():
    with Issuer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        server.publish("RS256")
        yield server
        server.shutdown()


def issued(algorithm="RS256", kid=None, **claims):
    return token(KEYS[algorithm], algorithm, {"kid": kid or algorithm}, **{"iss": ISSUER, "aud": AUDIENCE, **claims})


def test_only_the_issuers_tokens_for_this_application_get_in(serve, issuer):
    issuer.publish(*KEYS)
    published = jwt.get_algorithm_by_name("HS256").to_jwk(SECRET[::-1], as_dict=True) | {"kid": "published"}
    issuer.keys += [published, {"kty": "new"}, {"kty": "RSA", "alg": "none"}, "junk"]
    api = serve(desk(), jwt_secret=SECRET, **issuer.settings)
    ours = {"iss": ISSUER, "aud": AUDIENCE}
    for good in [*map(issued, KEYS), issued(aud=["a", AUDIENCE]), issued(aud=None, client_id=AUDIENCE), token(**ours)]:
        ok(whoami(api, good), 201)
    for bad in [
        issued(aud="another-app", azp=AUDIENCE),
        issued(aud=None),
        issued(aud=None, client_id="another-app"),
        issued(iss=ISSUER[:-1]),
        issued(iss=None),
        issued("ES256", kid="RS256"),
        token(KEYS["RS256"], "PS256", {"kid": "RS256"}, **ours),
        token(SECRET[::-1], headers={"kid": "published"}, **ours),
        token(None, "none", {"kid": "RS256"}, **ours),
        token(),
    ]:
        refused(whoami(api, bad), 401)
    assert issuer.fetches == 1


def test_keycloaks_tokens_are_told_apart_by_their_client(serve, issuer):
    api = serve(desk(), **issuer.settings)
    for audience in ("account", ["realm-management", "account"], None):
        ok(whoami(api, issued(aud=audience, azp=AUDIENCE)), 201)
        refused(whoami(api, issued(aud=audience, azp="another-app")), 401)
        refused(whoami(api, issued(aud=audience)), 401)
    assert "add none to TREADLE_JWT_AUDIENCE" in whoami(api, issued(aud=None)).json()["detail"]


def test_clerks_tokens_that_name_nobody_can_be_admitted_without_those_that_name_another(serve, issuer):
    api = serve(desk(), **issuer.settings | {"jwt_audience": "https://app.example,none"})
    for claims in ({}, {"azp": "https://app.example"}):
        ok(whoami(api, issued(aud=None, **claims)), 201)
    for claim in ("aud", "azp", "client_id"):
        for other in ("https://other.example", "none"):
            refused(whoami(api, issued(**{"aud": None, claim: other})), 401)


def test_a_new_key_works_at_once_and_unknown_keys_cause_no_storm(serve, issuer):
    api = serve(desk(), **issuer.settings)
    ok(whoami(api, token(KEYS["RS256"], "RS256", iss=ISSUER, aud=AUDIENCE)), 201)  # the only key needs no name
    issuer.publish("RS256", "ES256")
    ok(whoami(api, issued("ES256")), 201)
    with ThreadPoolExecutor(8) as pool:
        for response in pool.map(lambda n: whoami(api, issued("ES256", kid=f"guess-{n}")), range(40)):
            refused(response, 401)
    assert issuer.fetches <= 3


@pytest.mark.parametrize("broken", [(500, ""), (200, "<html>"), (200, "{}")], ids=["error", "page", "no key set"])
def test_known_keys_outlast_an_outage_and_a_withdrawn_one_ends(serve, issuer, broken):
    api, old, new = serve(desk(), jwks_cache_seconds=0.05, **issuer.settings), issued(), issued("ES256")
    issuer.broken = broken
    refused(whoami(api, old), 503, "jwks_unavailable")
    issuer.broken = None
    wait_until(lambda: whoami(api, old).status_code == 201, "the first keys")

    issuer.broken, before = broken, issuer.fetches
    wait_until(lambda: ok(whoami(api, old), 201) and issuer.fetches > before + 1, "failed refreshes")
    refused(whoami(api, new), 503, "jwks_unavailable")

    issuer.publish("ES256")
    issuer.broken = None
    wait_until(lambda: whoami(api, old).status_code == 401, "the old key to go")
    ok(whoami(api, new), 201)
