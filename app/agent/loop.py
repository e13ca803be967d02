"""The agent's loop. It goes by the transcript alone, so starting, continuing and recovering a run are the same code."""

from dataclasses import replace
from functools import partial

from ..core import events
from ..core.encoding import clean_text
from ..core.errors import ConfigurationError, ModelError, Refuse, RetryAgentRun
from ..core.functions import call_function
from ..core.models import ModelRequest, Reply
from ..core.runs import Run, StopReason
from . import pipeline
from .execution import AgentExecution
from .model_call import call_model
from .own_tools import OwnTool
from .tool_calls import settle_calls
from .tool_names import is_reserved
from .toolbox import Toolbox


class Stop(BaseException):
    """Raised by a built-in middleware, to end the run with no further reply."""

    def __init__(self, reason: StopReason) -> None:
        self.reason = reason


class AgentLoop(AgentExecution):
    async def advance(self) -> None:
        run = self._loop
        for each in reversed(self.pipeline.having("wrap_run")):
            run = partial(each.wrap_run, run)
        await run()

    async def _loop(self) -> None:
        toolbox, system = Toolbox(self), None
        while True:
            try:
                if self.open_calls() or self.progress.pause_reason is not None:
                    self.tools = self.tools or await toolbox.for_step()
                    await settle_calls(self)
                if self.progress.final_answer is not None:  # it came through a tool, and the thread should hold it
                    await self._answer(Reply(self.progress.final_answer))
                if not self.is_over:
                    await self.journal.commit()  # brings the inbox, and stops a worker that has been replaced
                self.read_inbox()
                if self.is_over:
                    return

                if system is None:  # made once, since a prompt that changes spoils the provider's cache
                    self.model = await self.services.prepare(
                        await self.agent.model_of_run(self.ctx, self.config.model, self.services)
                    )
                    system = await self._system_prompt()
                self.tools = await toolbox.for_step()
                reply = await self._ask_model(system)
                if reply.tool_calls:
                    self._accept_calls(reply)
                else:
                    await self._answer(reply)
            except Refuse as refusal:
                self._refuse(refusal)
            except Stop as stop:
                self.run.stop_reason = stop.reason
                return

    async def _system_prompt(self) -> str:
        agent = self.agent
        instructions = agent.instructions
        if callable(instructions):
            instructions = await call_function(instructions, self.ctx)
            if not isinstance(instructions, str | None):
                raise ConfigurationError(f"The instructions function of agent {agent.name!r} must return text.")
        purpose = agent.purpose and f"You are {agent.name}. Your purpose: {agent.purpose}"
        parts = agent.system_instructions, purpose, instructions, self.config.instructions
        return clean_text("\n\n".join(part for part in parts if isinstance(part, str) and part))

    async def _ask_model(self, system: str) -> Reply:
        listed = [tool.spec for tool in self.tools.values() if not isinstance(tool, OwnTool) or tool.is_listed]
        request = ModelRequest(system, self.messages, listed, model=self.model)
        try:
            reply: Reply = await self.pipeline.wrapped("wrap_model", self.ctx, partial(call_model, self))(request)
        except ModelError as error:
            if error.code == "content_filter":
                self.mark_refused()
            raise
        return replace(reply, tool_calls=[], replay=None) if reply.finish == "refusal" else reply

    def _accept_calls(self, reply: Reply) -> None:
        """A call to no known tool is answered at once. So a tool that is missing later has gone in a deploy."""
        calls = self.add_reply(reply).tool_calls
        for call in calls:
            self.emit(events.ToolSelected(tool_name=call.name, tool_call_id=call.id, arguments=call.arguments))
        for call in calls:
            if call.name not in self.tools:
                offered = ", ".join(self.offered) or "none"
                self.refuse_call(call, f"There is no tool {call.name!r}. The tools are: {offered}.")

    async def _answer(self, answer: Reply) -> None:
        """Store the answer, and end the run unless a middleware asks for another."""
        try:
            for each in reversed(self.pipeline.having("on_answer")):
                if answer.finish != "refusal":
                    answer = replace(await pipeline.call(each, "on_answer", self.ctx, answer), tool_calls=[])
        except RetryAgentRun as retry:
            self.run.termination_reason = None
            self.add_reply(answer, follow_up=clean_text(str(retry)) or "Answer again.")
            return
        ended: StopReason = "end_turn" if self.run.termination_reason is None else "terminated"
        cut = self.cut_short or self.progress.closing
        self.run.stop_reason = answer.finish if answer.finish in ("length", "refusal") else cut or ended
        self.add_reply(answer)
        if answer.finish == "refusal":
            self.mark_refused()

    def _refuse(self, refusal: Refuse) -> None:
        self.close_calls("The run was stopped")
        self.draft.discard()
        self.progress.pause_reason = self.progress.structured_data = None
        self.run.stop_reason = "refusal"
        self.add_reply(Reply(clean_text(refusal.detail)))
        self.mark_refused(refusal.extra.get("sequence"))

    def can_go_on(self) -> bool:
        has = self.agent.fixed_tool_names()
        needed = (call for call in self.open_calls() if call.id not in self.progress.started_calls)
        own = [tool.name for tool in self.config.client_tools]
        return has is None or all(call.name in has or call.name in own or is_reserved(call.name) for call in needed)

    async def notify(self, run: Run) -> None:
        await pipeline.notify(self.pipeline, self.ctx, run)
