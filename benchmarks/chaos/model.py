"""The model of the chaos benchmark."""

from treadle import Reply
from treadle.testing import call

SCRIPTS = {  # the tools that each reply calls, before the last
    "chat": [],
    "book": [["look", "book"]],
    "delegate": [["agent_member_helper"]],
    "refund": [["book"], ["refund"]],
    "order": [["fulfil"]],
    "linger": [["linger"]],
    "lecture": [],
}


def words(script, token, step):
    return "".join(f"{token}.{step}.{n} " for n in range(300 if script == "lecture" else 10))


def answer(request):
    """The model. It goes by the transcript alone, so a client knows what its text must be."""
    start = max(n for n, message in enumerate(request.messages) if message.role == "user")
    script, _, token = request.messages[start].content.partition(" ")
    if script not in SCRIPTS:  # a task's result
        return "Noted."
    step = sum(message.role == "assistant" for message in request.messages[start:])
    names = [*SCRIPTS[script], []][step]
    calls = [call(name, task=f"book {token}") if "member" in name else call(name, token=token) for name in names]
    return Reply(words(script, token, step), tool_calls=calls)
