"""One iteration: check the limits, call the model, and act on its reply."""

from functools import partial

from ..core import events
from ..core.messages import Message
from ..core.models import Finish, wire_name
from ..providers import resolve_model
from . import limits, output, references, wording
from .actions import Actions
from .execution import Execution
from .model_call import call_model, show_whole
from .prompt import compose


async def take_step(ex: Execution, actions: Actions) -> None:
    progress, max_iterations = ex.progress, ex.limit("max_iterations") or 1
    output.check_retries(ex)
    if reached := limits.reached(ex):
        ex.run.stop_reason = reached
        return
    if not progress.closing and progress.iterations - len(progress.retry_history) >= max_iterations:
        progress.closing = "iteration_limit"
        ex.save()
        ex.emit(events.IterationLimit(iterations_used=progress.iterations))
    if not progress.closing:
        ex.emit(events.IterationStart(iteration_number=progress.iterations + 1, max_iterations=max_iterations))

    # Where other models will rework the answer, the user gets only theirs.
    shown = not output.stages(ex)
    models = [ex.model, *map(resolve_model, ex.agent.fallback_models)]
    message, finish = await call_model(ex, models, partial(compose, ex, actions), shown=shown)
    progress.iterations += 1

    if message.tool_calls and (progress.closing or finish == "refusal"):
        message.tool_calls, message.backstage = [], None
    goes_on = message.tool_calls or (ex.agent.autoresearch and not progress.closing and finish != "refusal")
    if not goes_on:
        await output.give_answer(ex, message, finish, shown=shown)
        return
    if not shown:
        show_whole(ex, message)
    if message.tool_calls:
        _accept_calls(ex, actions, message, finish)
    else:
        message.ensure_backstage().follow_up = wording.KEEP_RESEARCHING
        progress.content = message.content or progress.content
        ex.add(message)


def _accept_calls(ex: Execution, actions: Actions, message: Message, finish: Finish) -> None:
    calls = message.tool_calls
    if finish == "length" and not calls[-1].arguments:
        calls[-1].arguments = ""  # cut before its first argument, which is not the same as having none
    by_wire_name = {wire_name(name): name for name in actions}  # prompts name tools that way, whatever the provider
    for call in calls:
        call.name = by_wire_name.get(call.name, call.name)
    ex.add(message)
    for call in calls:
        ex.emit(events.ToolSelected(tool_name=call.name, tool_call_id=call.id, arguments=call.arguments))
    bad_plan = references.fault_in_plan(calls) if ex.agent.strict_dependency_mode else None
    for call in calls:
        counts = call.name not in actions or actions[call.name].counts
        if refusal := bad_plan or (limits.admit_call(ex) if counts else None):
            ex.refuse(call, refusal)


async def say_parting_words(ex: Execution) -> None:
    """Give the answer that came through a tool as a message, so that the thread holds it."""
    if ex.progress.parting_words is not None:
        await output.give_answer(ex, Message(role="assistant", content=ex.progress.parting_words), "stop", shown=False)
