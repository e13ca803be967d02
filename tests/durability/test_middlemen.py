"""nginx in front of the service, and PgBouncer behind it."""

import asyncio
from contextlib import contextmanager

from tests.durability.scene import approval, assert_whole, until
from tests.security.people import KEY, bearer
from tests.support.servers import IS_ROOT, free_port, require, running, scratch_folder
from tests.support.service import Client, ok, refused, text_of
from treadle import Agent
from treadle.providers import CustomModel
from treadle.testing import ScriptedModel

SPEECH = "x" * 6_000_000
NGINX = """
daemon off; master_process off; pid {folder}/pid; error_log stderr;
events {{}}
http {{
    access_log off; client_body_temp_path {folder}; proxy_temp_path {folder};
    fastcgi_temp_path {folder}; uwsgi_temp_path {folder}; scgi_temp_path {folder};
    server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {upstream}; }} }}
}}
"""
PGBOUNCER = """
[databases]
* = host=127.0.0.1 port={upstream} user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
"""


class Talker(CustomModel):
    """Says more than a socket holds, in as many deltas as it is asked for."""

    async def stream(self, request):
        for _ in range(deltas := int(request.messages[-1].content)):
            await asyncio.sleep(0.01)
            yield SPEECH[: len(SPEECH) // deltas]


@contextmanager
def nginx(folder, upstream):
    port, config = free_port(), folder / "nginx.conf"
    config.write_text(NGINX.format(folder=folder, port=port, upstream=upstream))
    command = [require("nginx"), "-e", "stderr", "-c", config]
    with running(command, port, folder / "log"), Client(f"http://127.0.0.1:{port}") as api:
        yield api


def test_a_bare_proxy_does_not_make_strangers_look_local(tmp_path, serve):
    with nginx(tmp_path, serve(Agent(model=ScriptedModel())).url) as api:
        assert "proxy" in refused(api.get("/threads"), 403, "local_only")


def test_through_nginx_events_arrive_at_once_and_pings_fill_only_silences(tmp_path, replica, scene, serve):
    """nginx drops a stream after 60 s of silence. This waits for the first ping, which is due at 15 s."""
    job = scene()
    upstream = replica(f"sqlite:///{tmp_path / 'runs.db'}", api_keys=[KEY]).url
    talker = serve(Agent(model=Talker()))
    with (
        nginx(tmp_path, upstream) as api,
        talker.streaming("1") as stalled_inside_an_event,
        talker.streaming("500") as stalled_between_events,
    ):
        body = {"message": job.message("search"), "create_thread": True}
        with api.stream("POST", f"/threads/{job.thread}/runs", json=body, headers=bearer(KEY), timeout=55) as response:
            lines = response.iter_lines()
            assert "event: tool_executing" in lines
            assert any(line.startswith(": ping") for line in lines)
            job.go()
            assert "event: execution_complete" in lines
        for events in list(stalled_inside_an_event), list(stalled_between_events):
            assert text_of(events) == events[-1].data["content"] == SPEECH


def test_replicas_work_through_pgbouncer_in_transaction_mode(postgres, replica, scene, pool):
    pgbouncer, port = require("pgbouncer"), free_port()
    url = postgres.new_database().replace(f":{postgres.port}/", f":{port}/")
    with scratch_folder() as folder:
        (config := folder / "pgbouncer.ini").write_text(PGBOUNCER.format(port=port, upstream=postgres.port))
        with running([pgbouncer, config], port, folder / "log", user="postgres" if IS_ROOT else None):
            first, second = replica(url), replica(url)

            def work(job):
                run = first.start(*job.say("everything"))
                [call] = second.result(run["id"])["run"]["pause"]["pending"]
                return ok(second.decide(run["id"], approval(call)))["content"], set(job.calls.values())

            assert list(pool.map(work, [scene() for _ in range(8)])) == [("Did everything.", {1})] * 8
            with first.streaming(*scene().say("story")) as events:
                seen = until(events, "llm_stream_chunk")
                ok(second.post(f"/runs/{seen[0].run_id}/cancel"))
                assert_whole([*seen, *events])
