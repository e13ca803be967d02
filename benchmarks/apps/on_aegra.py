"""The graph that Aegra serves, as `aegra.json` tells it to."""

from common import MODEL, add
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

graph = create_agent(ChatOpenAI(model=MODEL, stream_usage=True, use_responses_api=False), tools=[add])
