"""The tests' mock provider as a process. A user's message of the form "do TASK SIZE" says what it is to answer."""

import json
import re
import sys
from collections import deque

from tests.support.mock_provider import MockProvider, Received
from treadle import Reply
from treadle.testing import call

SHORT = 20  # words in the answer to every task but `say`


def words(count: int) -> str:
    return "".join(f"word{number} " for number in range(count))


def items(count: int) -> dict[str, object]:
    return {"items": [{"name": f"Item {number}", "price": number} for number in range(count)]}


def reply_to(request: Received) -> object:
    asked = next(message for message in reversed(request.messages) if message.role == "user")
    task, digits = [("summarize", "0"), *re.findall(r"do (\w+) (\d+)", asked.content)][-1]
    size, last = int(digits), request.messages[-1]
    has_results = last.role == "tool"
    if has_results and last.is_error:
        return f"A tool failed: {last.content}"
    step = int(last.content.split()[0]) + 1 if has_results and last.content[0].isdigit() else 0
    match task:
        case "say":
            return words(size)
        case "steps" | "approvals" if step < size:
            return call("look" if task == "steps" else "refund", number=step)
        case "research" if step < size:
            return Reply(words(SHORT), [call("look", number=step, chars=2000)])
        case "research":
            return call("agent.terminate", reason="Done", summary=words(SHORT))
        case "calls" if not has_results:
            return [call("look", number=number) for number in range(size)]
        case "decisions" if not has_results:
            return [call("refund", number=number) for number in range(size)]
        case "tasks" if not has_results:
            return [call("export", number=number) for number in range(size)]
        case "knowledge" if not has_results:
            return call("agent.search_knowledge", query="word7 part3")
        case "result" if not has_results:
            return call("look", number=0, chars=size * 1000)
        case "members" if not has_results:
            return [call("agent.member.clerk", task=f"do say {SHORT}")] * size
        case "items":
            return call("agent.answer", **items(size))
    return words(SHORT)


if __name__ == "__main__":
    with MockProvider(default=reply_to) as mock:
        mock.requests = deque(maxlen=0)
        print(json.dumps(mock.env), flush=True)
        sys.stdin.read()
