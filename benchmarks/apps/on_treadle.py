"""Treadle with its default settings; and a second agent that sends the whole of a long thread, as the others do."""

from common import MODEL, add

from treadle import Agent, create_app, tool

both = {"model": f"openai-chat:{MODEL}", "tools": [tool(add, risk="read_only")]}
app = create_app([Agent(name="default", **both), Agent(name="whole", max_history_messages=1000, **both)])
