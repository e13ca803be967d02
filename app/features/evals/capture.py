"""Turning a real run into a case."""

from base64 import b64encode
from collections.abc import Sequence
from itertools import takewhile

from ...agent.builtin.window import first_kept
from ...agent.spec import AgentSpec
from ...agent.tool_names import MEMBER_PREFIX, is_reserved
from ...core.errors import Conflict
from ...core.messages import Message
from ...core.runs import FOLLOWED, RunOptions
from ...service.runtime import Runtime
from ...store import messages
from ...store.database import Session
from ...store.runs import StoredRun
from ..admin import members_of
from .cases import Case, CaseFile, CaseMessage, Expect, RecordedResult

COMPLAINT = "The answer gives no ground for this complaint, which a user made about an earlier one: {}"


async def case_of(runtime: Runtime, stored: StoredRun, expect: Expect | None) -> Case:
    run, config, progress = stored.run, stored.state.config, stored.state.progress
    if run.status in FOLLOWED or run.kind != "turn" or config.is_workflow or not run.started_at:
        raise Conflict("A case is made from an agent's run that has ended or paused.", code="run_not_finished")
    window = getattr(runtime.agents.get(run.agent), "max_history_messages", AgentSpec.max_history_messages)
    before = progress.first_sequence - 1
    async with runtime.database.read() as db:
        history = await messages.between(db, stored.transcript, first_kept(before, window), before, run_id=run.id)
        own = await _own_messages(db, stored)
        members = [] if run.parent_run_id else [await _own_messages(db, each) for each in await members_of(db, stored)]
        state = await messages.state_at(db, stored.thread_uid, before)
    asked = [message for message in own if message.role == "user"]  # more than one if the run was steered
    history += [message for message in takewhile(lambda each: each.role != "assistant", own) if message.role != "user"]
    is_text = asked and (run.input is None or isinstance(run.input, str))
    results = [result for transcript in (own, *members) for result in _results(transcript)]
    return Case(
        name=run.id,
        agent=run.agent,
        history=[await _portable(runtime, message) for message in history],
        input="\n\n".join(message.content for message in asked) if is_text else run.input,
        files=[file for message in asked if is_text for file in await _files(runtime, message)],
        tool_results=results,
        expect=expect or _expected(own, progress.structured_data, results),
        user_id=run.user_id,
        tenant=run.tenant,
        roles=config.roles,
        claims=config.claims,
        metadata=run.metadata,
        state=state,
        instructions=config.instructions,
        options=RunOptions(**{name: config[name] for name in RunOptions.model_fields}),
    )


async def _own_messages(db: Session, stored: StoredRun) -> list[Message]:
    progress = stored.state.progress
    return await messages.between(
        db, stored.transcript, progress.first_sequence, progress.last_sequence, run_id=stored.run.id
    )


def _results(transcript: Sequence[Message]) -> list[RecordedResult]:
    """Members are left out, since they are run again."""
    calls = {call.id: call for message in transcript for call in message.tool_calls}
    return [
        RecordedResult(
            name=call.name,
            arguments=call.arguments,
            **{"error": message.content} if message.is_error else {"result": message.result},
        )
        for message in transcript
        if message.role == "tool" and message.outcome != "cancelled" and (call := calls.get(message.tool_call_id or ""))
        if isinstance(call.arguments, dict) and not call.name.startswith(MEMBER_PREFIX)
    ]


def _expected(own: Sequence[Message], data: object, results: Sequence[RecordedResult]) -> Expect:
    """After a thumbs-down, another answer, which meets the complaint. Otherwise, the same tools and data."""
    if disliked := [each for each in own if each.feedback and each.feedback.rating < 0]:
        complaints = [each.feedback.comment for each in disliked if each.feedback and each.feedback.comment]
        return Expect(differs_from=disliked[-1].content, judge=[COMPLAINT.format(each) for each in complaints])
    names = dict.fromkeys(each.name for each in results if each.error is None and not is_reserved(each.name))
    return Expect(tools_include=list(names), data=data)


async def _portable(runtime: Runtime, message: Message) -> CaseMessage:
    fields = {name: message[name] for name in CaseMessage.model_fields if name != "files"}
    return CaseMessage(**fields, files=await _files(runtime, message))


async def _files(runtime: Runtime, message: Message) -> list[CaseFile]:
    return [
        CaseFile(
            filename=file.filename,
            base64=b64encode(await runtime.files.read(file)).decode(),
            encoding=file.attributes.get("encoding"),
        )
        for file in message.attachments
    ]
