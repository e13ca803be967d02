import os
import signal
import subprocess
import sys
from subprocess import PIPE

from tests.support.mock_provider import MockProvider
from treadle import Reply
from treadle.testing import call

CHAT = [sys.executable, "-B", "-m", "treadle", "chat"]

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
    with subprocess.Popen([*CHAT, "agents.py"], cwd=tmp_path, stdin=PIPE, stdout=PIPE, text=True) as chat:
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


TASKS = """
from treadle import Agent, WorkflowContext, workflow
from treadle.testing import ScriptedModel, call

@workflow(background=True)
async def order(ctx: WorkflowContext) -> str:
    return f"Ordered {await ctx.ask('count', 'How many?', schema=int) + 1}"

def answer(request):
    last = request.messages[-1]
    return call("order") if last.content == "order" else "Begun" if last.role == "tool" else f"Heard {last.content}"

agent = Agent(model=ScriptedModel.answering(answer), tools=[order])
"""


def test_a_chat_asks_a_tasks_question_again_after_a_bad_answer_and_shows_its_result(tmp_path):
    (tmp_path / "agents.py").write_text(TASKS)
    answers, shown = ["many", "41"], ""
    with subprocess.Popen([*CHAT, "agents.py"], cwd=tmp_path, stdin=PIPE, stdout=PIPE, text=True) as chat:
        print("order", file=chat.stdin, flush=True)
        while "Heard" not in shown and (line := chat.stdout.readline()):
            shown += line
            if "How many?" in line:
                print(answers.pop(0), file=chat.stdin, flush=True)
            elif "Press Enter" in line:
                print(file=chat.stdin, flush=True)
        chat.stdin.close()
        shown += chat.stdout.read()

    assert "does not fit count" in shown and 'order has ended: "Ordered 42"' in shown
    assert (shown.count("Begun"), shown.count("Heard"), chat.returncode) == (1, 1, 0)


def test_the_built_in_assistant_says_that_a_reminder_needs_a_server(tmp_path):
    with MockProvider(Reply(tool_calls=[call("agent_schedule", message="Stretch.", in_seconds=30)])) as mock:
        done = subprocess.run(
            CHAT, cwd=tmp_path, env=os.environ | mock.env, input="Remind me.\n", capture_output=True, text=True
        )
    assert "A reminder needs a server" in done.stdout and len(mock.requests) == 1, done
