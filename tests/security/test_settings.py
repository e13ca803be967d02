"""A setting is understood as people write it, or stops start-up by name."""

import re
from pathlib import Path

import pytest

from treadle import Agent, Settings, create_app
from treadle.core.errors import ConfigurationError

ROOT = Path(__file__).parents[2]


@pytest.fixture(params=["environment", "file"])
def read(request, monkeypatch, tmp_path):
    def settings(**values):
        monkeypatch.chdir(tmp_path)
        if request.param == "file":
            lines = [f'TREADLE_{name}="{value}"\r\n' for name, value in values.items()]
            Path(".env").write_text("".join(lines) + "OTHER=", "utf-8-sig")
        else:
            for name, value in values.items():
                monkeypatch.setenv(f"TREADLE_{name}", value)
        return Settings()

    return settings


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"API_KEYS": " , "}, "API_KEYS: give one or more"),
        ({"API_KEYS": "hunter2 hunter3"}, "API_KEYS: .*no spaces"),
        ({"API_KEYS": "hunter2"}, "API_KEYS: .*at least 16"),
        ({"API_KEY": "hunter2"}, "API_KEY is not a setting. Did you mean TREADLE_API_KEYS"),
        ({"DB_URL": "hunter2"}, "DB_URL .* TREADLE_DATABASE_URL"),
        ({"JWT_SECRET": "hunter2"}, "JWT_SECRET: .*32 bytes"),
        ({"JWT_SECRET": "-----BEGIN PUBLIC KEY-----" + "A" * 32}, "JWT_SECRET: .*JWKS_URL"),
        ({"JWT_ISSUER": "https://a.example"}, "JWT_ISSUER needs"),
        ({"JWT_AUDIENCE": "desk"}, "JWT_AUDIENCE needs"),
        ({"JWKS_URL": "https://a.example/keys", "JWT_ISSUER": "a"}, "JWKS_URL needs"),
        ({"JWKS_URL": "https://a.example/keys", "JWT_AUDIENCE": "a"}, "JWKS_URL needs"),
        ({"JWKS_URL": "http://a.example/keys"}, "JWKS_URL: .*https"),
        ({"S3_ENDPOINT_URL": "http://127.0.0.1:9"}, "S3_ENDPOINT_URL needs TREADLE_S3_BUCKET"),
        ({"CORS_ORIGINS": "https://*.example"}, "CORS_ORIGINS: "),
        ({"CORS_ORIGINS": "null"}, "CORS_ORIGINS: "),
        ({"LEASE_SECONDS": "inf"}, "LEASE_SECONDS: "),
    ],
    ids=str,
)
def test_an_unsafe_or_contradictory_setting_is_named_in_one_line(read, values, cause):
    with pytest.raises(ConfigurationError, match=f"^TREADLE_{cause}.*$") as refusal:
        read(**values)
    assert "hunter2" not in str(refusal.value)


def test_values_are_read_as_people_type_them(read):
    origins = "https://App.Example:443/, localhost:5173,b.example/chat, https://bücher.example,tauri://localhost"
    settings = read(CORS_ORIGINS=origins, API_KEYS=f"{'a' * 16}, {'b' * 16},", LOG_LEVEL="DEBUG", JWT_SECRET="")
    assert settings.cors_origins == [
        "https://app.example",
        "http://localhost:5173",
        "https://b.example",
        "https://xn--bcher-kva.example",
        "tauri://localhost",
    ]
    assert (settings.api_keys, settings.log_level, settings.jwt_secret) == (["a" * 16, "b" * 16], "debug", None)


def test_a_comment_after_an_empty_value_is_no_secret(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path(".env").write_text("TREADLE_JWT_SECRET=   # anyone who has read this file could sign a token\n")
    assert Settings().jwt_secret is None


def test_create_app_says_what_it_takes():
    with pytest.raises(ConfigurationError, match=r"settings=Settings\(...\), not a dict"):
        create_app(settings={"link_seconds": 60})
    with pytest.raises(ConfigurationError, match="a list of Agent objects, not Agent"):
        create_app(Agent(), settings=Settings(_env_file=None))


def test_a_name_that_resembles_no_setting_is_only_reported(read, caplog):
    read(COLOUR="blue", SERVICE_HOST="10.0.0.1", PORT_8000_TCP_ADDR="10.0.0.1")
    assert caplog.messages == ["TREADLE_COLOUR is not a setting, and is ignored."]


@pytest.mark.parametrize(
    ("page", "entry"), [(".env.example", r"^# TREADLE_(\w+)="), ("docs/settings.md", r"^\| `TREADLE_(\w+)`")]
)
def test_every_setting_is_listed(page, entry):
    listed = re.findall(entry, (ROOT / page).read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(name.upper() for name in Settings.model_fields)


def test_the_examples_values_are_the_defaults(tmp_path):
    (tmp_path / "env").write_text((ROOT / ".env.example").read_text().replace("\n# TREADLE_", "\nTREADLE_"))
    assert Settings(_env_file=tmp_path / "env").model_dump() == Settings(_env_file=None).model_dump()
