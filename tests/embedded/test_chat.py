import signal
import subprocess
import sys

AGENTS = """
import asyncio
from treadle import Agent, tool
from treadle.testing import ScriptedModel, call

@tool(risk="destructive")
def erase(what: str) -> str:
    return "erased"

async def hang() -> None:
    await asyncio.Event().wait()

def answer(request):
    last = request.messages[-1]
    steps = {"erase": call("erase", what="\\x9b2J"), "hang": call("hang")}
    return steps.get(last.content) or f"\\x1b[2J[bold]Heard {last.content} after {len(request.messages) - 1}"

agent = Agent(model=ScriptedModel.answering(answer), tools=[erase, hang])
"""


def test_a_chat_streams_asks_for_approval_and_is_interrupted(tmp_path):
    (tmp_path / "agents.py").write_text(AGENTS)
    command = [sys.executable, "-B", "-m", "treadle", "chat", "agents.py"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as chat:
        print("erase", "y", "erase", "too risky", "hang", sep="\n", file=chat.stdin, flush=True)
        shown = ""
        while "-> hang" not in shown and (line := chat.stdout.readline()):
            shown += line
        chat.send_signal(signal.SIGINT)
        print("hi", file=chat.stdin)
        chat.stdin.close()
        shown += chat.stdout.read()

    for expected in "[bold]Heard erased after 2", "denied this call: too risky", "Cancelled.", "Heard hi after 11":
        assert expected in shown
    assert not {"\x1b", "\x9b"} & set(shown)
    assert (chat.returncode, [path.name for path in tmp_path.iterdir()]) == (0, ["agents.py"])
