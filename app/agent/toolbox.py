"""What a run can call right now."""

from ..core.models import wire_name
from .actions import Action, Actions, ClientAction, FunctionAction
from .execution import Execution
from .members import Delegate, Execute
from .output import Answer, Terminate, offers_answer_tool
from .reading import ReadAttachment, ReadResult
from .spec import is_reserved


async def toolbox(ex: Execution, execute: Execute) -> Actions:
    agent, narrowed = ex.agent, ex.terms.tools
    tools = await agent.runner.available()
    own: list[Action] = [FunctionAction(tool) for name, tool in tools.items() if not is_reserved(name)]
    own += [Delegate(agent, name, execute) for name in agent.members]
    actions = [action for action in own if narrowed is None or action.spec.name in narrowed]
    for action in actions:
        action.gate = agent.tool_policy.get(action.spec.name, action.gate)
        action.listed = action.gate != "deny"

    if ex.terms.client_tools:
        taken = {wire_name(action.spec.name) for action in own}
        actions += [ClientAction(tool) for tool in ex.terms.client_tools if wire_name(tool.name) not in taken]
    if agent.autoresearch:
        actions.append(Terminate())
    if ex.output and offers_answer_tool(ex):
        actions.append(Answer(ex.output))
    return {action.spec.name: action for action in [*actions, ReadResult(), ReadAttachment()]}
