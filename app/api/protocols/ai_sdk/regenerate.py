"""A request to regenerate that names its message, and does not send it."""

from ....core.errors import InvalidRequest
from ....core.messages import Message
from ...deps import Caller
from .input import ANSWER_PREFIX, AiSdkInput, AiSdkMessage


async def with_its_question(me: Caller, body: AiSdkInput) -> AiSdkInput:
    if body.messages or body.trigger != "regenerate-message":
        return body
    question = await _find(me, body.id, body.message_id)
    if not (question and question.role == "user"):
        detail = "messageId: the thread has no such question or answer to regenerate."
        raise InvalidRequest(detail, code="empty_message")
    return body.model_copy(update={"messages": [AiSdkMessage.of(question)]})


async def _find(me: Caller, thread_id: str, message_id: str | None) -> Message | None:
    threads = me.runtime.threads
    if not message_id:
        return await threads.last_question(me.owner, thread_id)
    if thread := await threads.outline(me.owner, thread_id):
        for sequence, each in enumerate(thread.message_ids, 1):
            if message_id in (each, ANSWER_PREFIX + each):
                return next(iter(await threads.between(thread.stored, sequence, sequence)), None)
    return None
