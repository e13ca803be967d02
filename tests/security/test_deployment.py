"""The Compose file, as Compose reads it."""

import json
import shutil
import subprocess
from pathlib import Path

from tests.support.servers import require
from treadle import Settings

SECRETS = {"POSTGRES_PASSWORD": "p@ss/word", "S3_SECRET_KEY": "secret"}


def compose(folder, environment):
    shutil.copy(Path(__file__).parents[2] / "docker-compose.yml", folder)  # away from any real .env
    command = [require("docker-compose"), "config", "--format", "json"]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)


def test_no_secret_has_a_default(tmp_path):
    for missing in SECRETS:
        done = compose(tmp_path, SECRETS | {missing: ""})
        assert done.returncode != 0
        assert missing in done.stderr


def test_only_the_service_is_published_and_it_has_time_to_stop(tmp_path):
    services = json.loads(compose(tmp_path, SECRETS).stdout)["services"]
    assert [name for name, service in services.items() if service.get("ports")] == ["treadle"]
    grace = int(services["treadle"]["stop_grace_period"].removesuffix("s"))
    assert grace >= Settings(_env_file=None).shutdown_seconds + 15
