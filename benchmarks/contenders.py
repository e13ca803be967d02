"""The servers that are compared: how each is installed, started, asked for a run, and read back."""

import os
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx
import psutil

from tests.support.databases import Postgres, postgres_server
from tests.support.servers import free_port, running, scratch_folder

ROOT = Path(__file__).parent.parent
ENVIRONMENTS = Path(os.environ.get("TREADLE_BENCH_DIR", Path.home() / ".cache" / "treadle-bench"))
SERVER = ["uvicorn[standard]", "fastapi", "sse-starlette"]

Ask = Callable[[str, str], tuple[str, dict[str, Any]]]
"""From a thread's id and a message to a path, and the keywords of the POST."""


def one_route(thread: str, message: str) -> tuple[str, dict[str, Any]]:
    return f"/threads/{thread}/runs", {"json": {"message": message}}


@dataclass(frozen=True)
class Contender:
    packages: list[str]
    app: str
    ask: Ask = one_route
    stored_at: str = "/threads/{}"
    environment: dict[str, str] = field(default_factory=dict)


CONTENDERS = {
    "treadle": Contender(
        ["--reinstall-package", "treadle", "-c", str(ROOT / "constraints.txt"), str(ROOT)],
        "on_treadle:app",
        lambda thread, text: (f"/threads/{thread}/runs", {"json": {"message": text, "create_thread": True}}),
        "/threads/{}/messages?limit=1000",
    ),
    "agno": Contender(
        ["agno[os]==3.1.10", "openai", "sqlalchemy[asyncio]", "psycopg[binary]", *SERVER],
        "on_agno:app",
        lambda thread, text: (
            "/agents/agent/runs",
            {"data": {"message": text, "session_id": thread, "stream": "true"}},
        ),
        "/sessions/{}/runs?type=agent",
        {"AGNO_TELEMETRY": "false"},
    ),
    "pydantic-ai": Contender(["pydantic-ai-slim[openai]==2.85.0", "asyncpg", *SERVER], "on_pydantic_ai:app"),
    "aegra": Contender(
        ["aegra-api==0.11.0", "langchain", "langchain-openai", "uvicorn[standard]"],
        "aegra_api.main:app",
        lambda thread, text: (
            f"/threads/{thread}/runs/stream",
            {
                "json": {
                    "assistant_id": "agent",
                    "input": {"messages": [["user", text]]},
                    "stream_mode": ["messages-tuple"],
                }
            },
        ),
        "/threads/{}/state",
        {"LANGSMITH_TRACING": "false", "ENV_MODE": "PRODUCTION", "HOST": "127.0.0.1"},
    ),
    "tyler": Contender(
        ["slide-tyler==6.4.0", "asyncpg", "sqlalchemy[asyncio]", *SERVER],
        "on_tyler:app",
        environment={
            **dict.fromkeys(["LITELLM_LOG", "NARRATOR_LOG_LEVEL"], "WARNING"),
            **dict.fromkeys(["ANONYMIZED_TELEMETRY", "BROWSER_USE_CLOUD_SYNC", "WANDB_ERROR_REPORTING"], "false"),
            "WEAVE_DISABLED": "true",
            "WANDB_MODE": "disabled",
            # LiteLLM would fetch each of these at import.
            **{
                f"LITELLM_LOCAL_{name}": "True"
                for name in (
                    "MODEL_COST_MAP",
                    "ANTHROPIC_BETA_HEADERS",
                    "BLOG_POSTS",
                    "POLICY_TEMPLATES",
                    "AUTOROUTER_PRESETS",
                )
            },
        },
    ),
}


def install(name: str) -> None:
    folder = ENVIRONMENTS / name
    subprocess.run(["uv", "venv", "-q", "--allow-existing", "-p", "3.12", folder], check=True)
    subprocess.run(
        ["uv", "pip", "install", "-q", "--compile-bytecode", "-p", folder, *CONTENDERS[name].packages], check=True
    )


@dataclass
class Stage:
    """PostgreSQL with its default durability, and the fake model."""

    folder: Path
    postgres: Postgres
    model_port: int


@contextmanager
def stage() -> Iterator[Stage]:
    port = free_port()
    model = [sys.executable, "-m", "benchmarks.fake_model", port]
    with (
        scratch_folder() as folder,
        postgres_server(durable=True) as postgres,
        running(model, port, folder / "model.log", cwd=ROOT),
    ):
        yield Stage(folder, postgres, port)


@dataclass
class Server:
    contender: Contender
    url: str
    process: psutil.Process
    start_seconds: float


@contextmanager
def started(on: Stage, name: str, database_url: str) -> Iterator[Server]:
    contender, port = CONTENDERS[name], free_port()
    environment = {  # and nothing else, so that no real key or exporter is inherited
        "PATH": os.defpath,
        "HOME": str(on.folder),
        "PORT": str(port),
        "TREADLE_DATA_DIR": str(on.folder / "data"),
        **dict.fromkeys(["DATABASE_URL", "TREADLE_DATABASE_URL"], database_url.replace("postgres:", "postgresql:")),
        "OPENAI_BASE_URL": f"http://127.0.0.1:{on.model_port}/v1",
        "OPENAI_API_KEY": "unused",
        "LOG_LEVEL": "WARNING",
        "DO_NOT_TRACK": "1",
        "HF_HUB_OFFLINE": "1",
        "AWS_EC2_METADATA_DISABLED": "true",
        **contender.environment,
    }
    command = [ENVIRONMENTS / name / "bin" / "python", "-m", "uvicorn", contender.app, "--port", port]
    command += ["--log-level", "warning", "--timeout-keep-alive", "60"]
    with httpx.Client() as probe:
        began, log = time.monotonic(), on.folder / f"{name}-{uuid.uuid4().hex}.log"
        with running(command, port, log, cwd=Path(__file__).with_name("apps"), env=environment) as process:
            probe.get(f"http://127.0.0.1:{port}/health", timeout=60)
            yield Server(contender, f"http://127.0.0.1:{port}", psutil.Process(process.pid), time.monotonic() - began)
