"""The server's CPU time for one run through each protocol, beside the native route. Run: python -m benchmarks.protocols

`treadle serve` loads this same file for its agents.
"""

import statistics
import tempfile
from pathlib import Path
from uuid import uuid4

from treadle import Agent
from treadle.testing import ScriptedModel

short = Agent(name="short", model=ScriptedModel.answering(lambda _: "word " * 20, delay=0.001))
long = Agent(name="long", model=ScriptedModel.answering(lambda _: "word " * 500, delay=0.001))

ROUNDS, RUNS = 3, {"short": 40, "long": 4}


def native(agent, stream):
    return f"/threads/{uuid4()}/runs", {}, {"agent": agent, "message": "Hi", "create_thread": True, "stream": stream}


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": uuid4().hex, "method": method, "params": params}


def mcp(agent, version):
    call = rpc("tools/call", name=agent, arguments={"message": "Hi"})
    if version < "2026":
        return "/mcp", {"MCP-Protocol-Version": version, "Mcp-Session-Id": "1"}, call
    meta = {"protocolVersion": version, "clientCapabilities": {}}
    call["params"]["_meta"] = {f"io.modelcontextprotocol/{name}": value for name, value in meta.items()}
    return "/mcp", {"MCP-Protocol-Version": version, "Mcp-Method": "tools/call", "Mcp-Name": agent}, call


def a2a(agent, method):
    message = {"messageId": uuid4().hex, "role": "ROLE_USER", "parts": [{"text": "Hi"}]}
    return f"/agents/{agent}/a2a", {"A2A-Version": "1.0"}, rpc(method, message=message)


def ag_ui(agent, _):
    messages = [{"id": "1", "role": "user", "content": "Hi"}]
    return f"/agents/{agent}/ag-ui", {}, {"threadId": uuid4().hex, "runId": "1", "messages": messages}


# The first of each group is what the others are held against.
GROUPS = [
    [(native, False), (mcp, "2026-07-28"), (mcp, "2025-11-25"), (a2a, "SendMessage")],
    [(native, True), (a2a, "SendStreamingMessage"), (ag_ui, "")],
]


def main():
    import psutil

    from tests.support.service import Replica

    with tempfile.TemporaryDirectory() as folder, Replica(Path(folder), __file__) as replica:
        server = psutil.Process(replica.process.pid)

        def milliseconds(agent, request, option, runs):
            before = sum(server.cpu_times()[:2])
            for _ in range(runs):
                path, headers, body = request(agent, option)
                assert "word " in replica.client.post(path, headers=headers, json=body).text
            return (sum(server.cpu_times()[:2]) - before) * 1000 / runs

        for agent, runs in RUNS.items():
            for group in GROUPS:
                for way in group:
                    milliseconds(agent, *way, 1)  # which loads its library
                rounds = [[milliseconds(agent, *way, runs) for way in group] for _ in range(ROUNDS)]
                costs = [statistics.median(each) for each in zip(*rounds, strict=True)]
                for (request, option), cost in zip(group, costs, strict=True):
                    print(f"{agent:6}{request.__name__:7}{option!s:21}{cost:6.1f} ms  {cost / costs[0]:.2f}")


if __name__ == "__main__":
    main()
