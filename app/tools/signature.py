"""From a function's annotations and docstring to a schema, and from a model's arguments back to a call."""

import inspect
from collections.abc import Callable, Collection
from functools import partial
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, Protocol, Union, get_args, get_origin, get_type_hints

import docstring_parser
from pydantic import BaseModel, Field, create_model
from pydantic.json_schema import GenerateJsonSchema

from ..core.encoding import to_json
from ..core.errors import ConfigurationError, ToolError
from ..core.records import JsonObject
from ..core.schemas import describe, problems_in
from .context import ToolContext


class InvalidArguments(ToolError):
    """The model's arguments do not fit the tool."""


class Signature(Protocol):
    description: str
    schema: JsonObject

    def validate(self, arguments: JsonObject) -> Any:
        """The arguments in the form that `bind` takes. Raises `InvalidArguments`."""

    def bind(self, validated: Any, context: ToolContext) -> Callable[[], Any]:
        """The call, ready to be made."""


class _Untitled(GenerateJsonSchema):
    """Titles repeat the names, and every model call would pay for them."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def generate(self, schema: Any, mode: Any = "validation") -> JsonObject:
        generated = super().generate(schema, mode)
        for each in (generated, *generated.get("$defs", {}).values()):
            each.pop("title", None)
        return generated


class FunctionSignature:
    """The parameters of a Python callable."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._function = function
        self._name = name
        defined = underlying(function)
        code = defined if inspect.isroutine(defined) else type(defined).__call__
        if inspect.isgeneratorfunction(code) or inspect.isasyncgenfunction(code):
            raise ConfigurationError(f"Tool {name!r} is a generator. Return one result; report with ctx.progress().")

        # What a partial has fixed is the author's choice, and not the model's to see or change.
        fixed = function.keywords if isinstance(function, partial) else {}
        self._parameters = [each for each in inspect.signature(function).parameters.values() if each.name not in fixed]
        namespace = getattr(inspect.unwrap(code), "__globals__", {})
        hints = {each.name: self._hint(each, namespace) for each in self._parameters}
        offered = [each for each in self._parameters if not _is_context(hints[each.name])]

        # Fields are numbered, so that a parameter may be called `schema`, `copy` or `_id`.
        self._fields = {each.name: f"field_{index}" for index, each in enumerate(offered)}
        try:
            self._model, self.schema = self._build(offered, hints)
        except Exception:
            for each in offered:
                try:
                    self._build([each], hints)
                except Exception as error:
                    fix = "Use JSON types, a dataclass or a Pydantic model, or fix its value with functools.partial."
                    raise self._refuse(each, f"has the type {hints[each.name]}, which has no schema. {fix}") from error
            raise
        self._document(inspect.getdoc(defined) or inspect.getdoc(code) or "")

    def _refuse(self, parameter: inspect.Parameter, why: str) -> ConfigurationError:
        return ConfigurationError(f"Parameter {parameter.name!r} of tool {self._name!r} {why}")

    def _hint(self, parameter: inspect.Parameter, namespace: dict[str, Any]) -> Any:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise self._refuse(parameter, "takes any number of arguments. Name each one, or take a list or a dict.")
        if parameter.annotation is parameter.empty:
            if parameter.name in ("self", "cls"):
                raise self._refuse(parameter, "is not bound. Make the tool from an instance: tool(instance.method).")
            raise self._refuse(parameter, f"has no type. Annotate it, as in `{parameter.name}: str`.")
        try:
            # One at a time: the return type, which we do not need, may exist only for type checkers.
            holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
            return get_type_hints(holder, namespace, include_extras=True)["hint"]
        except Exception as error:
            fix = "Define or import the type at the top level of the module, above the tool."
            raise self._refuse(parameter, f"has a type that cannot be resolved ({error}). {fix}") from None

    def _build(self, offered: list[inspect.Parameter], hints: dict[str, Any]) -> tuple[type[BaseModel], JsonObject]:
        fields: dict[str, Any] = {}
        for each in offered:
            hint: Any = Annotated[hints[each.name], Field(alias=each.name)]
            fields[self._fields[each.name]] = hint if each.default is each.empty else (hint, each.default)
        model = create_model("Arguments", __config__={"extra": "forbid"}, **fields)
        return model, model.model_json_schema(schema_generator=_Untitled)

    def _document(self, text: str) -> None:
        docstring = docstring_parser.parse(text)
        self.description = (docstring.description or "").strip()
        for each in docstring.params:
            if each.description and each.arg_name in self.schema["properties"]:
                self.schema["properties"][each.arg_name].setdefault("description", each.description)

    def validate(self, arguments: JsonObject) -> BaseModel:
        refuse_unknown(arguments, self._fields)
        try:
            return self._model.model_validate_json(to_json(arguments))
        except Exception as error:
            raise InvalidArguments(describe(problems_in(error))) from None

    def bind(self, validated: BaseModel, context: ToolContext) -> Callable[[], Any]:
        args, kwargs = [], {}
        for each in self._parameters:
            value = getattr(validated, field) if (field := self._fields.get(each.name)) else context
            if each.kind is each.POSITIONAL_ONLY:
                args.append(value)
            else:
                kwargs[each.name] = value
        return partial(self._function, *args, **kwargs)


def refuse_unknown(arguments: JsonObject, known: Collection[str]) -> None:
    for name in arguments:
        if name not in known:
            listed = ", ".join(known) or "none"
            raise InvalidArguments(f"There is no parameter {name[:100]!r}. The parameters are: {listed}")


def underlying(function: Callable[..., Any]) -> Callable[..., Any]:
    """The callable that has the name and the docstring."""
    while isinstance(function, partial):
        function = function.func
    return function


def _is_context(hint: Any) -> bool:
    if get_origin(hint) in (Annotated, Union, UnionType):
        return any(_is_context(each) for each in get_args(hint))
    return hint is ToolContext
