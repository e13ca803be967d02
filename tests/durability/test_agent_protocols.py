"""Runs that were started through MCP and A2A, on a replica that is killed."""

import asyncio

import pytest
from a2a import types

from tests.agent_protocols.clients import a2a_client, gather, mcp_client, send
from tests.durability.agents import STORY
from tests.durability.scene import NEVER
from tests.support.databases import end_leases
from tests.support.service import ok

pytestmark = pytest.mark.slow


async def test_after_a_kill_each_client_gets_its_answer_from_another_replica(url, process, replica, scene):
    victim, resumed, retried, charged, story = process(url, lease_seconds=NEVER), scene(), scene(), scene(), scene()
    balancer, call = victim.client, {"message": retried.message("search"), "thread_id": retried.thread}

    async def call_without_session(api, on_progress=None):
        async with mcp_client(api) as client:
            return await client.call_tool("clerk", call, progress_callback=on_progress)

    async def let_search_end(*_):
        retried.go()

    async with mcp_client(balancer, "legacy") as with_session, a2a_client(balancer, "clerk") as peer:
        resuming = asyncio.create_task(with_session.call_tool("clerk", {"message": resumed.message("charge")}))
        lost = asyncio.create_task(call_without_session(balancer))
        at_once = {"configuration": {"returnImmediately": True}}
        await send(peer, charged.message("charge"), messageId="charge", **at_once)
        task = await send(peer, story.message("story"), **at_once)
        for each, tool in (resumed, "charge"), (retried, "search"), (charged, "charge"):
            await asyncio.to_thread(each.wait_for, tool)
        api = await asyncio.to_thread(replica, url)
        balancer.ports = [api.base_url.port]
        victim.kill()
        end_leases(url)
        await asyncio.gather(lost, return_exceptions=True)

        async with a2a_client(api, "clerk", streaming=True) as watcher:
            retry = asyncio.create_task(call_without_session(api, let_search_end))
            updates = watcher.subscribe(types.SubscribeToTaskRequest(id=task["id"]))

            async def releasing():
                async for update in updates:
                    story.go()
                    yield update

            assert (await gather(releasing()))["text"] == STORY
            assert (await retry).content[0].text == "Did search."
            assert (await resuming).content[0].text == "Did charge."
            assert (await send(watcher, charged.message("charge"), messageId="charge"))["text"] == "Did charge."
    assert resumed.calls == charged.calls == {"email": 1, "charge": 1}
    assert len(ok(api.get(f"/threads/{retried.thread}/runs"))["data"]) == 1
