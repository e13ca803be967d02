"""The names of the tools that Treadle itself gives a run. No user's tool may take one."""

from functools import lru_cache

from ..core.models import wire_name

PREFIX = "agent."
MEMBER_PREFIX = f"{PREFIX}member."
_reserved: set[str] = set()  # as models see them


def _reserve(short_name: str) -> str:
    _reserved.add(wire_name(PREFIX + short_name))
    return PREFIX + short_name


ANSWER = _reserve("answer")
TERMINATE = _reserve("terminate")
READ_RESULT = _reserve("read_result")
READ_ATTACHMENT = _reserve("read_attachment")
QUERY_TABLE = _reserve("query_table")
SEARCH_HISTORY = _reserve("search_history")
READ_HISTORY = _reserve("read_history")
LIST_TASKS = _reserve("list_tasks")
CANCEL_TASK = _reserve("cancel_task")
SCHEDULE = _reserve("schedule")
LIST_SCHEDULES = _reserve("list_schedules")
CANCEL_SCHEDULE = _reserve("cancel_schedule")
SEARCH_KNOWLEDGE = _reserve("search_knowledge")
REMEMBER = _reserve("remember")
FORGET = _reserve("forget")
SEARCH_THREADS = _reserve("search_threads")

SCHEDULING_TOOLS = SCHEDULE, LIST_SCHEDULES, CANCEL_SCHEDULE
MEMORY_TOOLS = REMEMBER, FORGET, SEARCH_THREADS


def member_tool(name: str) -> str:
    return MEMBER_PREFIX + name


@lru_cache(maxsize=1024)
def is_reserved(tool_name: str) -> bool:
    """Names are compared as models see them, where `agent_answer` and `agent.answer` are the same."""
    name = wire_name(tool_name)
    return name in _reserved or name.startswith(wire_name(MEMBER_PREFIX))
