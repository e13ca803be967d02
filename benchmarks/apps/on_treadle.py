"""Treadle with its default settings, but for sending the whole of a long thread, as the others do."""

from common import MODEL, add

from treadle import Agent, create_app, tool

app = create_app([Agent(model=f"openai-chat:{MODEL}", tools=[tool(add, risk="read_only")], max_history_messages=1000)])
