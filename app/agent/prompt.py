"""The request for a run's next model call."""

import inspect
from copy import deepcopy

from ..core.encoding import clean_text, to_json_text
from ..core.models import Model, ModelRequest
from . import history, wording
from .actions import Actions
from .delivery import Delivery
from .execution import Execution
from .output import offers_answer_tool
from .spec import RunContext


async def compose(ex: Execution, actions: Actions, model: Model, media_floor: int) -> ModelRequest:
    delivery = Delivery(ex, model.capabilities, media_floor)
    messages = await delivery.prepare(history.made_valid(history.window(ex)))
    listed = [action for action in actions.values() if action.listed or action.spec.name in delivery.readers]
    if ex.progress.closing:
        asked = f"{wording.CLOSING} {_schema_text(ex)}" if offers_answer_tool(ex) else wording.CLOSING
        messages.append(history.aside(asked))
    if ex.system_prompt is None:  # made once, since a prompt that changes spoils the provider's cache
        ex.system_prompt = await _system_prompt(ex)
    takes_tools = model.capabilities.tools or not ex.agent.enforce_provider_capabilities
    by_tool = takes_tools or not offers_answer_tool(ex)
    return ModelRequest(
        system=ex.system_prompt if by_tool else ex.system_prompt.replace(wording.USE_ANSWER_TOOL, _schema_text(ex)),
        messages=messages,
        tools=[action.spec for action in listed] if takes_tools else [],
        allow_tool_calls=not ex.progress.closing,
        media=delivery.media,
    )


def _schema_text(ex: Execution) -> str:
    return wording.ANSWER_IN_JSON.format(schema=to_json_text(ex.output and ex.output.json))


async def _system_prompt(ex: Execution) -> str:
    agent, run = ex.agent, ex.run
    instructions = agent.instructions
    if callable(instructions):
        made = instructions(RunContext(run.user_id, run.thread_id, run.id, deepcopy(run.metadata)))
        instructions = await made if inspect.isawaitable(made) else made
    parts = [
        agent.system_instructions,
        agent.purpose and f"You are {agent.name}. Your purpose: {agent.purpose}",
        instructions,
        ex.terms.instructions,
        wording.REFERENCES if agent.strict_dependency_mode else None,
        *([wording.RESEARCH, agent.research_instructions] if agent.autoresearch else []),
        wording.USE_ANSWER_TOOL if offers_answer_tool(ex) else None,
    ]
    return clean_text("\n\n".join(part for part in parts if part))
