"""Azure, Bedrock, Vertex and Anthropic's login, through their real SDKs and chains of credentials."""

import asyncio
import json

import pytest

from tests.providers.talk import ask, calls_of, failure, spec, stored, user
from tests.support.mock_provider import KEY, Fail
from tests.support.mock_provider.clouds import MockCloud, aws_event, aws_frame, aws_stream
from tests.support.servers import free_port
from treadle.core.errors import ConfigurationError
from treadle.core.models import Reply
from treadle.providers import resolve_model
from treadle.testing import call

CLAUDE_AT_BEDROCK = "bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0"
FORMATS = {
    "azure:my-deployment": "responses",
    "azure:claude-sonnet-5-6": "anthropic",
    CLAUDE_AT_BEDROCK: "anthropic",
    "bedrock:arn:aws:bedrock:us-east-1:1:application-inference-profile/abc": "anthropic",
    "bedrock:openai.gpt-5.5": "responses",
    "bedrock:openai.gpt-oss-120b-1:0": "chat",
    "vertex:claude-sonnet-4-5@20250929": "anthropic",
    "vertex:gpt-6.2-sol": "responses",
    "vertex:openai/gpt-oss-120b-maas": "chat",
}
LOGINS = [*FORMATS, "anthropic:claude-sonnet-5-6"]


@pytest.fixture
def cloud(monkeypatch, tmp_path):
    with MockCloud() as cloud:
        for name, value in cloud.environment(tmp_path).items():
            monkeypatch.setenv(name, value)
        yield cloud


def model_of(cloud, name, **options):
    model, (vendor, _, rest) = resolve_model(name), name.partition(":")
    if vendor == "vertex" and FORMATS[name] != "anthropic":  # OpenAI's SDK has no variable for this address
        options.setdefault("base_url", f"{cloud.url}/vertex/v1/publishers/openai/v1")
    return type(model)(rest, vendor=vendor, **options) if options else model


@pytest.mark.parametrize("name", LOGINS)
async def test_a_round_of_tools_logs_in_once(cloud, name):
    cloud.script(Reply("Ok, adding é.", [call("add", a=2**80)], "Hmm."), "Done.")
    await model_of(cloud, name).prepare()
    reply = await ask(model_of(cloud, name), tools=[spec("add")])
    assert (reply.text, reply.reasoning, calls_of(reply)) == ("Ok, adding é.", "Hmm.", [("add", {"a": 2**80})])
    assert (await ask(model_of(cloud, name), user(), *stored(reply), tools=[spec("add")])).text == "Done."

    request = cloud.requests[1]
    assert (request.format, request.body["model"]) == (FORMATS.get(name, "anthropic"), name.partition(":")[2])
    assert (request.messages[1].reasoning, cloud.rejections, len(cloud.issued)) == ("Hmm.", [], 1)


@pytest.mark.parametrize("name", LOGINS)
async def test_credentials_that_run_out_are_refreshed(cloud, name):
    cloud.lifetime = 20  # every library takes this as about to end
    await ask(model_of(cloud, name))
    issued = len(cloud.issued)
    cloud.issued.append("so that the earlier ones are refused")
    cloud.lifetime = 3600
    await ask(model_of(cloud, name))
    assert len(cloud.issued) > issued + 1 and not cloud.rejections


@pytest.mark.parametrize("name", FORMATS)
async def test_a_given_key_is_used_and_never_replaced_by_the_machines(cloud, name):
    for key in (KEY, lambda: KEY):
        await ask(model_of(cloud, name, api_key=key))
    for key in ("another-tenants", lambda: "expired", ""):
        assert (await failure(model_of(cloud, name, api_key=key))).code == "provider_auth"
    assert (len(cloud.requests), cloud.issued) == (2, [])


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("azure:my-deployment", "AZURE_OPENAI_API_KEY"),
        ("azure:my-deployment", "AZURE_OPENAI_AD_TOKEN"),
        ("azure:claude-sonnet-5-6", "ANTHROPIC_FOUNDRY_API_KEY"),
        (CLAUDE_AT_BEDROCK, "AWS_BEARER_TOKEN_BEDROCK"),
        ("bedrock:openai.gpt-5.5", "AWS_BEARER_TOKEN_BEDROCK"),
    ],
)
async def test_a_key_in_the_environment_is_used(cloud, monkeypatch, name, variable):
    monkeypatch.setenv(variable, KEY)
    await ask(resolve_model(name))
    assert not cloud.issued


@pytest.mark.parametrize("name", FORMATS)
async def test_a_cloud_sees_nothing_that_is_meant_for_openai_or_anthropic(cloud, monkeypatch, name):
    for variable in (
        "OPENAI_API_KEY",
        "OPENAI_ADMIN_KEY",
        "OPENAI_ORG_ID",
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
    ):
        monkeypatch.setenv(variable, "private")
    for variable in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(variable, "X-Gateway: private\nAuthorization: private")
    await ask(model_of(cloud, name, headers={"X-Team": "a"}))
    assert "private" not in str(cloud.requests[0].headers) and cloud.requests[0].headers["x-team"] == "a"


@pytest.mark.parametrize("name", FORMATS)
async def test_failures_read_as_they_do_elsewhere(cloud, name):
    cloud.script(Fail(429, retry_after=7), lambda _: Fail(400, f"Not for {cloud.issued[-1]}"))
    limited, rejected = [await failure(model_of(cloud, name)) for _ in range(2)]
    assert (limited.code, limited.wait) == ("provider_rate_limited", 7) and rejected.detail.endswith("Not for [hidden]")
    closed = await failure(model_of(cloud, name, base_url=f"http://127.0.0.1:{free_port()}"))
    assert closed.retryable and "ConnectionRefusedError" in closed.detail


async def test_a_login_that_cannot_be_reached_is_tried_again(cloud, tmp_path):
    account = json.loads((file := tmp_path / "google.json").read_text())
    file.write_text(json.dumps({**account, "token_uri": f"http://127.0.0.1:{free_port()}"}))
    for name in ("vertex:claude-sonnet-4-5@20250929", "vertex:gpt-6.2-sol"):
        error = await failure(model_of(cloud, name))
        assert error.retryable and "could not get credentials" in error.detail, name


@pytest.mark.parametrize(
    ("name", "variable", "named"),
    [
        ("azure:my-deployment", "AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_ENDPOINT"),
        ("azure:claude-sonnet-5-6", "ANTHROPIC_FOUNDRY_BASE_URL", "ANTHROPIC_FOUNDRY_RESOURCE"),
        (CLAUDE_AT_BEDROCK, "AWS_REGION", "AWS_REGION"),
        ("bedrock:openai.gpt-5.5", "AWS_REGION", "AWS_REGION"),
        ("vertex:claude-sonnet-4-5@20250929", "GOOGLE_CLOUD_LOCATION", "GOOGLE_CLOUD_LOCATION"),
    ],
)
async def test_what_is_missing_is_named_at_the_start(cloud, monkeypatch, name, variable, named):
    monkeypatch.delenv(variable)
    with pytest.raises(ConfigurationError, match=named):
        await resolve_model(name).prepare()


async def test_no_aws_credentials_is_a_failure_to_log_in(cloud, monkeypatch):
    monkeypatch.delenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")
    for name in (CLAUDE_AT_BEDROCK, "bedrock:openai.gpt-5.5"):
        assert (await failure(resolve_model(name))).code == "provider_auth"


async def test_bedrocks_frames_may_hold_an_exception_or_be_damaged_or_cut(cloud):
    def exception(kind):
        return aws_frame({":message-type": "exception", ":exception-type": kind}, {"message": "Not now."})

    start = aws_event({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "So"}})
    stop = aws_event({"type": "message_stop"})
    for last, code, words in [
        (exception("throttlingException"), "provider_rate_limited", "Not now."),
        (exception("validationException"), "provider_rejected", "Not now."),
        (exception("modelStreamErrorException"), "provider_unavailable", "Not now."),
        (stop.replace(b"padding", b"pudding"), "provider_unavailable", "damaged"),
        (stop[:-3], "provider_unavailable", "cut short"),
    ]:
        cloud.script(aws_stream([start, last]))
        error = await failure(resolve_model(CLAUDE_AT_BEDROCK))
        assert error.code == code and words in error.detail


async def test_claude_at_bedrock_is_cached_and_gpt_oss_has_its_reasoning_set_apart(cloud):
    cloud.script("Hi.", "<reasoning>Two </reasoning><reasoning>and two.</reasoning>Four.")
    await ask(resolve_model(CLAUDE_AT_BEDROCK))
    assert cloud.requests[0].body["messages"][-1]["content"][-1]["cache_control"] == {"type": "ephemeral"}
    reply = await ask(resolve_model("bedrock:openai.gpt-oss-120b-1:0"))
    assert (reply.reasoning, reply.text) == ("Two and two.", "Four.")


@pytest.mark.parametrize("name", LOGINS)
def test_one_model_serves_several_loops(cloud, name):
    assert {asyncio.run(ask(model_of(cloud, name))).text for _ in range(2)} == {cloud.default}
