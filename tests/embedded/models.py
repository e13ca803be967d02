from treadle import Message, Thread
from treadle.testing import ScriptedModel


def echo():
    """A model that answers with all that the user has said."""
    return ScriptedModel.answering(lambda request: "|".join(m.content for m in request.messages if m.role == "user"))


def thread_of(*texts, **fields):
    return Thread(messages=[Message(role="user", content=text) for text in texts], **fields)


def contents(thread):
    return [message.content for message in thread.messages]
