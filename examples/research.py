"""A research team. The lead works on its own, hands questions to members side by side, and ends with a report.

    treadle serve examples/research.py    # or: treadle chat examples/research.py

Its library is this project's manual. Ask: "How do approvals and limits work together with members?"
"""

from pathlib import Path

from treadle import Agent, ToolError, tool
from treadle.tools.builtin import calculator

LIBRARY = {path.name: path for path in sorted((Path(__file__).parent.parent / "docs").glob("*.md"))}
MAX_HITS = 30


@tool(risk="read_only")
def search(phrase: str) -> list[str]:
    """Find the lines of the library that hold a phrase, each after the name of its page."""
    lines = ((page, line) for page in LIBRARY for line in read(page).splitlines())
    return [f"{page}: {line}" for page, line in lines if phrase.casefold() in line.casefold()][:MAX_HITS]


@tool(risk="read_only")
def read(page: str) -> str:
    """Read one page of the library."""
    if page not in LIBRARY:
        raise ToolError(f"The pages are: {', '.join(LIBRARY)}.")
    return LIBRARY[page].read_text(encoding="utf-8")


researcher = Agent(
    name="researcher",
    mode="member",
    description="Answers one question from the library, and names the pages.",
    instructions="Answer from the library alone. Name the page for each fact.",
    tools=[search, read],
)

checker = Agent(
    name="checker",
    mode="member",
    description="Checks a draft's claims and figures against the library.",
    instructions="List each claim that the library does not support.",
    tools=[search, read, calculator],
)

lead = Agent(
    name="research",
    description="Researches a question in the library, and reports.",
    mode="orchestration",
    members={"researcher": researcher, "checker": checker},
    autoresearch=True,
    research_instructions="Split the question up and ask its parts at once. Have your draft checked before you end.",
    max_iterations=12,
    max_total_tokens=300_000,
    max_duration=600,
)
