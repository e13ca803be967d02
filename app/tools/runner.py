"""An agent's tools, and the running of one call."""

import asyncio
import inspect
import logging
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from ..core.encoding import clean_text
from ..core.errors import ConfigurationError, RetryAgentRun, StopAgentRun, ToolError
from ..core.models import wire_name
from ..core.records import JsonObject
from .context import ToolContext
from .definition import AnyTool, Tool, ToolSource
from .outcome import OUTCOME_UNKNOWN, ToolOutcome, UnfinishedResult, is_small, outcome_of
from .signature import InvalidArguments
from .threaded_calls import ThreadedCall

log = logging.getLogger("treadle.tools")

ToolLike = AnyTool | Callable[..., Any] | ToolSource


class ToolRunner:
    """Holds tools and runs calls to them. `tools` and `sources` are replaced, never changed, so runs may hold them."""

    def __init__(self, tools: Iterable[ToolLike] = ()) -> None:
        self.tools: dict[str, AnyTool] = {}
        self.sources: tuple[ToolSource, ...] = ()
        self._to_close: set[ToolSource] = set()  # also those since removed, where a call may still be running
        self._warned: set[str] = set()
        self.set(tools)

    def set(self, tools: Iterable[ToolLike]) -> None:
        """Replace every tool, or none if one is refused."""
        by_wire_name: dict[str, AnyTool] = {}
        sources: list[ToolSource] = []
        for each in tools:
            if isinstance(each, ToolSource):
                if each in sources:
                    raise ConfigurationError(f"{each!r} is among the tools twice. Remove one.")
                sources.append(each)
                continue
            tool = each if isinstance(each, Tool) else Tool(each)
            if other := by_wire_name.get(name := wire_name(tool.name)):
                raise ConfigurationError(
                    f"The tools {other.name!r} and {tool.name!r} are duplicates: a model would see both as {name!r}. "
                    "Rename one with tool(name=...)."
                )
            by_wire_name[name] = tool
        self.tools = {tool.name: tool for tool in by_wire_name.values()}
        self.sources = tuple(sources)
        self._to_close.update(sources)

    async def available(self) -> Mapping[str, AnyTool]:
        """The static tools, then the sources'. Where names clash, the earlier tool stays."""
        if not self.sources:
            return self.tools
        listings = await asyncio.gather(*map(self._list, self.sources))
        by_wire_name = {wire_name(name): tool for name, tool in self.tools.items()}
        for listing in listings:
            for tool in listing:
                if by_wire_name.setdefault(wire_name(tool.name), tool) is not tool and tool.name not in self._warned:
                    self._warned.add(tool.name)
                    log.warning("A second tool named %r is left out. Give its source a prefix.", tool.name)
        return {tool.name: tool for tool in by_wire_name.values()}

    async def _list(self, source: ToolSource) -> Iterable[AnyTool]:
        try:
            return await source.tools()
        except Exception:
            log.exception("%r could not list its tools.", source)
            return ()

    async def aclose(self) -> None:
        await asyncio.gather(*(source.aclose() for source in tuple(self._to_close)))

    def check(self, tool: AnyTool, arguments: JsonObject) -> str | None:
        """Why the tool cannot be called with these arguments, if it cannot."""
        try:
            tool.signature.validate(arguments)
        except InvalidArguments as error:
            return _failure(tool, error).content
        return None

    async def run(self, tool: AnyTool, arguments: JsonObject, context: ToolContext) -> ToolOutcome:
        """Make one call. Every failure is an outcome; this raises only when its own task is cancelled."""
        call, deadline, cancelled = context.begin(), asyncio.timeout(tool.timeout), False
        threaded = None
        try:
            invoke = tool.signature.bind(tool.signature.validate(arguments), context)
            async with deadline:
                threaded = None if tool.is_async else ThreadedCall(tool.name, lambda: _call_and_write(tool, invoke))
                result = await threaded.run() if threaded else invoke()
                if inspect.isawaitable(result):  # also from a sync wrapper around an async function
                    result = await result
        except GeneratorExit:
            raise
        except BaseException as error:
            if cancelled := isinstance(error, asyncio.CancelledError) and call.cancelled:
                raise
            if threaded and not threaded.started:
                return _never_started(tool)
            return _timed_out(tool) if deadline.expired() else _failure(tool, error)
        finally:
            call.end(abandoned=cancelled or deadline.expired())
        if isinstance(result, _Written):
            return result.outcome
        return _write(tool, result) if is_small(result) else await asyncio.to_thread(_write, tool, result)


class _Written(NamedTuple):
    outcome: ToolOutcome


def _call_and_write(tool: AnyTool, invoke: Callable[[], Any]) -> Any:
    """Both in one thread, since a result such as a database's cursor may belong to it."""
    result = invoke()
    return result if inspect.isawaitable(result) else _Written(_write(tool, result))


def _write(tool: AnyTool, result: Any) -> ToolOutcome:
    """The call has had its effect. Told that it failed, a model would make it again."""
    try:
        return outcome_of(result, lenient=True)
    except UnfinishedResult as error:
        return _failure(tool, error.__cause__ or error)
    except Exception:
        log.exception("The result of tool %r has no JSON form.", tool.name)
        return ToolOutcome(f"The tool did run, but its result ({type(result).__name__}) cannot be written as JSON.")


def _never_started(tool: AnyTool) -> ToolOutcome:
    log.warning("Tool %r found no free thread. Do earlier calls hang? See treadle_hung_tool_threads.", tool.name)
    return ToolOutcome("The tool did not run, because too many earlier calls are still running.", is_error=True)


def _timed_out(tool: AnyTool) -> ToolOutcome:
    text = f"The tool timed out after {tool.timeout:g} seconds."
    return ToolOutcome(text if tool.repeatable else f"{text} {OUTCOME_UNKNOWN}", is_error=True)


def _failure(tool: AnyTool, error: BaseException) -> ToolOutcome:
    if not isinstance(error, ToolError | RetryAgentRun | StopAgentRun):
        log.error("Tool %r failed.", tool.name, exc_info=error)
        return ToolOutcome(f"The tool failed with {type(error).__name__}.", is_error=True)
    text = clean_text(str(error))
    if isinstance(error, StopAgentRun):
        return ToolOutcome(text, signal="stop")
    if isinstance(error, InvalidArguments):
        text = f"Invalid arguments for {tool.name}: {text}"
    return ToolOutcome(text, is_error=True, signal="retry" if isinstance(error, RetryAgentRun) else None)
