"""The MCP project's own client scenarios.

Its runner starts a command for each. That command only hands the scenario to this process, which has `mcp` loaded.
"""

import asyncio
import json
import subprocess
import time
from contextlib import aclosing

import httpx2
import jwt
from mcp.client import oauth

from tests.tools.calls import context
from treadle.tools import MCPServer, ToolRunner

SCENARIO_COUNT = 26
NEEDS_A_PERSON = "elicitation-sep1034-client-defaults"
HAND_OVER = """
exec 3<>/dev/tcp/127.0.0.1/$1
echo "$MCP_CONFORMANCE_SCENARIO $2 ${MCP_CONFORMANCE_CONTEXT:-null}" >&3
cat <&3
"""


async def sign_in(auth, challenge):
    """The scenarios' authorization servers agree at once, and redirect."""
    request = await auth.start_authorization(challenge)
    async with httpx2.AsyncClient() as browser:
        await auth.finish_authorization((await browser.get(request.url)).headers["location"])


async def issuer_of(url):
    """A real application is told this along with its client id."""
    found = await oauth.OAuthApp("treadle", store=oauth.InMemoryOAuthStore()).auth(url, user_id="ann").discover()
    return found.authorization_server.issuer


async def auth_for(scenario, url, given):
    async def sign(audience):
        claims = {"iss": given["client_id"], "sub": given["client_id"], "aud": audience, "exp": time.time() + 300}
        return jwt.encode(claims, given["private_key_pem"], given["signing_algorithm"])

    async def exchange(grant):
        form = {
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "requested_token_type": "urn:ietf:params:oauth:token-type:id-jag",
            "subject_token_type": "urn:ietf:params:oauth:token-type:id_token",
            "subject_token": given["idp_id_token"],
            "client_id": given["idp_client_id"],
            "audience": grant.issuer,
            "resource": grant.resource,
        }
        async with httpx2.AsyncClient() as http:
            return (await http.post(given["idp_token_endpoint"], data=form)).json()["access_token"]

    settings = {}
    if "client_id" in given:
        client = {"issuer": await issuer_of(url), "client_id": given["client_id"]}
        client |= (
            {"client_secret": given["client_secret"]} if "client_secret" in given else {"assertion_provider": sign}
        )
        if "client-credentials" in scenario:
            return oauth.ClientCredentialsAuth(url, scopes=[], **client)
        settings["client"] = oauth.RegisteredClient(**client)
    if "idp_id_token" in given:
        settings |= {"grant": oauth.jwt_bearer(exchange), "scopes": []}
    if "cimd" in scenario:
        settings["allow_fixed_redirect_uri"] = True  # its authorization server does not send `iss`
    if "metadata-backcompat" in scenario:
        settings["skip_issuer_metadata_validation"] = True  # its metadata names another issuer than its address
    app = oauth.OAuthApp(
        "treadle",
        store=oauth.InMemoryOAuthStore(),
        redirect_uri="http://127.0.0.1:9/{issuer_hash}/callback",
        authorization_handler=sign_in,
        client_metadata_url="https://conformance-test.local/client-metadata.json",  # an id, which nobody fetches
        server_settings={url: oauth.ServerSettings(**settings)},
    )
    return app.auth(url, user_id="ann")


async def use_every_tool(scenario, url, given):
    """Whether the server listed its tools, and no call failed."""
    server = MCPServer(url, auth=await auth_for(scenario, url, given) if scenario.startswith("auth/") else None)
    async with aclosing(ToolRunner([server])) as runner:
        outcomes = [
            await runner.run(each, dict.fromkeys(each.spec.parameters.get("required", ()), 2), context())
            for each in (await runner.available()).values()
        ]
    return server.is_listed and not any(each.is_error for each in outcomes)


async def test_the_client_passes_every_scenario_that_needs_no_person(node, node_modules, tmp_path):
    worked, one_at_a_time = {}, asyncio.Lock()

    async def take_over(reader, writer):
        try:
            scenario, url, given = (await reader.readline()).decode().split(" ", 2)
            async with one_at_a_time:
                worked[scenario] = await use_every_tool(scenario, url, json.loads(given) or {})
        finally:
            writer.close()

    (tmp_path / "hand_over.sh").write_text(HAND_OVER)
    async with await asyncio.start_server(take_over, "127.0.0.1") as listener:
        command = f"bash hand_over.sh {listener.sockets[0].getsockname()[1]}"
        arguments = ["client", "--suite", "all", "--timeout", "100000", "--command", command, "-o", "results"]
        runner = [node, node_modules / ".bin/conformance", *arguments]
        done = await asyncio.to_thread(subprocess.run, runner, cwd=tmp_path, capture_output=True, text=True)

    reports = list(tmp_path.rglob("checks.json"))
    assert len(reports) == len(worked) == SCENARIO_COUNT, done.stdout + done.stderr
    faults = [
        (report.parent.name, check["id"], check.get("errorMessage") or check["description"])
        for report in reports
        for check in json.loads(report.read_text())
        if check["status"] in ("FAILURE", "WARNING")
        and not report.parent.name.startswith(NEEDS_A_PERSON)
        and not check.get("details", {}).get("slightlyLate")  # a busy machine; too early is still a fault
    ]
    assert faults == []
    must_be_refused = {"auth/resource-mismatch", "auth/scope-retry-limit"}
    assert {name for name, did in worked.items() if not did} - {NEEDS_A_PERSON} == must_be_refused
