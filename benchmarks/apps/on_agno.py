"""Agno's AgentOS in its fastest form, which keeps nothing through a crash."""

from agno.agent import Agent
from agno.db.postgres import PostgresDb
from agno.models.openai import OpenAIChat
from agno.os import AgentOS
from common import DATABASE_URL, MODEL, add

database = PostgresDb(db_url=DATABASE_URL.replace("://", "+psycopg://"))
whole_history = {"add_history_to_context": True, "num_history_runs": 1000}
agent = Agent(id="agent", model=OpenAIChat(MODEL), tools=[add], db=database, telemetry=False, **whole_history)
app = AgentOS(db=database, agents=[agent], telemetry=False).get_app()
