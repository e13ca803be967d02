"""A case: what an agent is given, and what is expected of it."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ...core.files import File
from ...core.identity import Principal
from ...core.messages import Message, ToolCall
from ...core.records import JsonObject, Requested
from ...core.runs import RunOptions


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"it is no regular expression: {error}") from None
    return pattern


_ONE_OR_MANY = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Texts = Annotated[list[str], _ONE_OR_MANY]


class ExpectedCall(Requested):
    name: str
    arguments: JsonObject = Field(default_factory=dict, description="The call may have more.")

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value


class Expect(Requested):
    """All that is given must hold."""

    equals: str | None = None
    differs_from: str | None = None
    contains: Texts = Field(default_factory=list, description="In any letter case, like `excludes`.")
    excludes: Texts = Field(default_factory=list)
    matches: Annotated[str, AfterValidator(_compiles)] | None = Field(default=None, description="A regular expression.")
    data: Any = Field(default=None, description="The structured answer, whose objects may have more keys.")
    tools: Annotated[list[ExpectedCall], _ONE_OR_MANY] | None = Field(default=None, description="All calls, in order.")
    tools_include: Annotated[list[ExpectedCall], _ONE_OR_MANY] = Field(default_factory=list)
    tools_exclude: Annotated[list[ExpectedCall], _ONE_OR_MANY] = Field(default_factory=list)
    max_cost_usd: float | None = Field(default=None, ge=0)
    max_seconds: float | None = Field(default=None, gt=0)
    judge: Texts = Field(default_factory=list, description="Statements that a model is to find true of the answer.")


class RecordedResult(Requested):
    name: str
    arguments: JsonObject | None = Field(default=None, description="With none, it answers any call of the tool.")
    result: Any = None
    error: str | None = None


class CaseFile(Requested):
    filename: str
    base64: str
    encoding: str | None = None

    def file(self) -> File:
        return File.from_base64(self.filename, self.base64, self.encoding)


class CaseMessage(Requested):
    role: str
    content: str = ""
    tool_calls: list[ToolCall] = Field(default_factory=list)
    tool_call_id: str | None = None
    name: str | None = None
    is_error: bool = False
    files: list[CaseFile] = Field(default_factory=list)

    def message(self) -> Message:
        files = tuple(each.file() for each in self.files)
        return Message.model_validate(self.model_dump(exclude={"files"}) | {"pending_files": files})


class Case(Requested):
    name: str = ""
    agent: str | None = Field(default=None, description="Optional where there is only one.")
    history: list[CaseMessage] = Field(default_factory=list)
    input: Any = Field(default=None, description="A message's text, or structured input.")
    files: list[CaseFile] = Field(default_factory=list, description="That come with the message.")
    tool_results: list[RecordedResult] = Field(default_factory=list)
    expect: Expect = Field(default_factory=Expect)
    notes: Any = Field(default=None, description="For people, and for scorers of your own.")

    user_id: str | None = None
    tenant: str | None = None
    roles: list[str] = Field(default_factory=list)
    claims: JsonObject = Field(default_factory=dict)
    metadata: JsonObject = Field(default_factory=dict)
    state: JsonObject = Field(default_factory=dict)
    instructions: str | None = Field(default=None, description="The system messages of a thread built in Python.")
    options: RunOptions = Field(default_factory=RunOptions)

    def principal(self) -> Principal:
        return Principal(self.user_id, self.tenant, self.roles, self.claims)

    def question(self) -> Message | None:
        if isinstance(self.input, str):
            return CaseMessage(role="user", content=self.input, files=self.files).message()
        return None

    @model_validator(mode="after")
    def _can_be_run(self) -> Self:
        if self.input is None and not self.history:
            raise ValueError("a case needs an input")
        if self.files and not isinstance(self.input, str):
            raise ValueError("files need an input that is text")
        for build in self.principal, self.question, *(each.message for each in self.history):
            build()
        return self

    def __str__(self) -> str:
        return self.name
