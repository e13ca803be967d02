"""What an eval found."""

from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, computed_field

from ..core.encoding import to_json_text
from ..core.errors import InvalidRequest
from ..core.messages import ToolCall, Usage
from ..core.records import Record
from .files import read_text

Change = Literal["new", "fixed", "regressed", "same"]


class Score(Record):
    name: str = ""
    passed: bool
    reason: str = ""


class Attempt(Record):
    """One run of a case."""

    version: str | None = None
    content: str = ""
    structured_data: Any = None
    tool_calls: list[ToolCall] = Field(default_factory=list, description="Members' too.")
    not_run: list[ToolCall] = Field(default_factory=list, description="Writes that had no recorded result.")
    usage: Usage = Field(default_factory=Usage, description="Without the judge's.")
    seconds: float = 0
    scores: list[Score] = Field(default_factory=list)

    @property
    def passed(self) -> bool:
        return all(score.passed for score in self.scores)


class CaseReport(Record):
    name: str
    attempts: list[Attempt] = Field(min_length=1)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        """Only if every attempt did."""
        return self.passes == len(self.attempts)

    @property
    def passes(self) -> int:
        return sum(attempt.passed for attempt in self.attempts)

    @property
    def usage(self) -> Usage:
        return sum((attempt.usage for attempt in self.attempts), Usage())

    def failures(self) -> list[str]:
        scores = (score for attempt in self.attempts for score in attempt.scores)
        return list(dict.fromkeys(f"{score.name}: {score.reason}" for score in scores if not score.passed))

    def not_run(self) -> list[str]:
        calls = (call for attempt in self.attempts for call in attempt.not_run)
        return list(dict.fromkeys(f"not run: {call.name}({to_json_text(call.arguments)})" for call in calls))

    def change_from(self, earlier: "CaseReport | None") -> Change:
        if not earlier:
            return "new"
        now, then = self.passes * len(earlier.attempts), earlier.passes * len(self.attempts)
        return "fixed" if self.passed and not earlier.passed else "regressed" if now < then else "same"


class Report(Record):
    cases: list[CaseReport]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return all(case.passed for case in self.cases)

    @classmethod
    def load(cls, file: str | PathLike[str]) -> Self:
        try:
            return cls.model_validate_json(read_text(Path(file)), extra="ignore")
        except ValidationError:
            raise InvalidRequest(f"{file} is not a result that `treadle eval --json` wrote.") from None

    def check(self) -> None:
        """For a test: raises `AssertionError`, with each reason, unless every case passed."""
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError("\n".join(f"{case.name}: {why}" for case in self.cases for why in case.failures()))
