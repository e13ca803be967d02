"""The servers that are compared: how each is installed, started, asked for a run, and read back."""

import os
import shutil
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import httpx
import psutil

from tests.support.databases import Postgres, postgres_server
from tests.support.servers import free_port, running, scratch_folder

ROOT = Path(__file__).parent.parent
APPS = Path(__file__).with_name("apps")
ENVIRONMENTS = Path(os.environ.get("TREADLE_BENCH_DIR", Path.home() / ".cache" / "treadle-bench"))
SERVER = ["uvicorn[standard]", "fastapi", "sse-starlette"]

Ask = Callable[[str, str], tuple[str, dict[str, Any]]]
"""From a thread's id and a message to a path, and the keywords of the POST."""


def one_route(thread: str, message: str) -> tuple[str, dict[str, Any]]:
    return f"/threads/{thread}/runs", {"json": {"message": message}}


def treadles_agent(name: str) -> Ask:
    body = {"agent": name, "create_thread": True}
    return lambda thread, text: (f"/threads/{thread}/runs", {"json": {"message": text, **body}})


@dataclass(frozen=True)
class Contender:
    packages: list[str]
    app: str
    ask: Ask = one_route
    stored_at: str = "/threads/{}"
    environment: dict[str, str] = field(default_factory=dict)
    ask_with_whole_thread: Ask | None = None  # where `ask` would send a summary
    catch_up_at: str | None = None  # a GET that finishes what it does in the background
    warm_up_runs: int = 10

    @property
    def is_on_node(self) -> bool:
        return self.app.endswith(".mjs")


MASTRA = Contender(
    [
        "@ai-sdk/openai@4.0.145",
        "@hono/node-server@2.2.0",
        "@mastra/core@1.85.0",
        "@mastra/hono@1.7.9",
        "@mastra/memory@1.41.2",
        "@mastra/pg@1.27.1",
        "hono@4.13.28",
        "zod@4.6.7",
    ],
    "on_mastra.mjs",
    lambda thread, text: (
        "/api/agents/agent/stream",
        {"json": {"messages": text, "memory": {"thread": thread, "resource": "user"}}},
    ),
    "/api/memory/threads/{}/messages?agentId=agent&perPage=1000",
    {"MASTRA_TELEMETRY_DISABLED": "1", "MASTRA_OFFLINE": "1", "NODE_ENV": "production"},
    warm_up_runs=300,  # for Node's compiler
)

CONTENDERS = {
    "treadle": Contender(
        ["--reinstall-package", "treadle", "-c", str(ROOT / "constraints.txt"), str(ROOT)],
        "on_treadle.py",
        treadles_agent("default"),
        "/threads/{}/messages?limit=1000",
        {"TREADLE_LOG_LEVEL": "warning"},
        ask_with_whole_thread=treadles_agent("whole"),
        catch_up_at="/admin/figures",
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
    "mastra": MASTRA,
    "mastra-durable": replace(MASTRA, environment=MASTRA.environment | {"DURABLE": "1"}),
    "dbos": Contender(["dbos==3.9.0", "openai", "asyncpg", *SERVER], "on_dbos:app"),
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
    contender, folder = CONTENDERS[name], ENVIRONMENTS / name
    if contender.is_on_node:
        folder.mkdir(parents=True, exist_ok=True)
        options = "--silent", "--no-audit", "--no-fund", "--ignore-scripts"
        subprocess.run(["npm", "install", "--prefix", folder, *options, *contender.packages], check=True)
        shutil.copy(APPS / contender.app, folder)  # Node looks for packages beside the script
        return
    subprocess.run(["uv", "venv", "-q", "--allow-existing", "-p", "3.12", folder], check=True)
    subprocess.run(["uv", "pip", "install", "-q", "--compile-bytecode", "-p", folder, *contender.packages], check=True)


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


def _command(name: str, port: int) -> list[object]:
    contender, python = CONTENDERS[name], ENVIRONMENTS / name / "bin" / "python"
    if contender.is_on_node:
        return [shutil.which("node"), ENVIRONMENTS / name / contender.app]
    if name == "treadle":
        return [python, "-m", "treadle", "serve", contender.app, "--port", port]
    options = "--log-level", "warning", "--timeout-keep-alive", "60"
    return [python, "-m", "uvicorn", contender.app, "--port", port, *options]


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
    command = _command(name, port)
    with httpx.Client() as probe:
        began, log = time.monotonic(), on.folder / f"{name}-{uuid.uuid4().hex}.log"
        with running(command, port, log, cwd=APPS, env=environment) as process:
            probe.get(f"http://127.0.0.1:{port}/health", timeout=60)
            yield Server(contender, f"http://127.0.0.1:{port}", psutil.Process(process.pid), time.monotonic() - began)
