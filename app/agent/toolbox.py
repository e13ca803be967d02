"""What a run can call in each step."""

from collections.abc import Iterable, Mapping
from typing import Any

from ..core.errors import ConfigurationError
from ..core.functions import call_function
from ..core.models import wire_name
from ..tools import Tool, ToolRunner
from ..tools.definition import BaseTool
from . import pipeline
from .execution import AgentExecution
from .own_tools import ClientsTool, client_spec, is_internal
from .runnable import Runnable
from .tool_names import is_reserved


class Toolbox:
    """The agent's tools, those that its middleware brings and the client's, as `select_tools` leaves them."""

    def __init__(self, execution: AgentExecution) -> None:
        self._execution = execution
        self._runner: ToolRunner | None = None

    async def for_step(self) -> Mapping[str, BaseTool]:
        execution, narrowed = self._execution, self._execution.config.tools
        runner = self._runner = self._runner or await self._make_runner()
        execution.services.keep(execution.agent.runner.sources)
        tools: list[BaseTool] = [tool for name, tool in (await runner.available()).items() if not is_reserved(name)]
        brought = [tool for each in execution.pipeline.middleware for tool in _as_tools(each.tools)]
        internal = [tool for tool in brought if is_internal(tool)]
        tools += [tool for tool in brought if not is_internal(tool)]
        execution.all_tools = {tool.name for tool in tools}
        execution.knows_all_tools = all(source.is_listed for source in runner.sources)

        taken = {wire_name(tool.name) for tool in tools} if execution.config.client_tools else ()
        tools = [tool for tool in tools if narrowed is None or tool.name in narrowed]
        tools = [tool for tool in tools if not isinstance(tool, Runnable) or await tool.allows(execution.ctx.principal)]
        clients = (tool for tool in execution.config.client_tools if wire_name(tool.name) not in taken)
        tools += [ClientsTool(execution, client_spec(tool)) for tool in clients]
        for each in execution.pipeline.having("select_tools"):
            tools = _as_tools(await pipeline.call(each, "select_tools", execution.ctx, tools))
        return {tool.name: tool for tool in (*tools, *internal)}

    async def _make_runner(self) -> ToolRunner:
        agent = self._execution.agent
        if not agent.tools_function:
            return agent.runner
        tools = await call_function(agent.tools_function, self._execution.ctx)
        if not isinstance(tools, Iterable) or isinstance(tools, str):
            raise ConfigurationError(f"The tools function of agent {agent.name!r} must return a list of tools.")
        return ToolRunner([*agent.runner.tools.values(), *agent.runner.sources, *tools])


def _as_tools(given: Iterable[Any]) -> list[BaseTool]:
    return [each if isinstance(each, BaseTool) else Tool(each) for each in given]
