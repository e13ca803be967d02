"""From a function's annotations and docstring to a schema, and from a model's arguments back to a call."""

import inspect
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, Protocol, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel, Field, create_model

from ..core.encoding import to_json
from ..core.errors import ConfigurationError, ToolError
from ..core.records import JsonObject
from ..core.schemas import describe, problems_in
from .arguments import as_meant
from .context import RunContext, ToolContext
from .descriptions import annotated_text, join, split_docstring
from .json_schema import ToolSchema, add_description
from .typed_dicts import for_pydantic


class InvalidArguments(ToolError):
    """The model's arguments do not fit the tool."""


class Signature(Protocol):
    description: str
    schema: JsonObject

    def validate(self, arguments: JsonObject) -> Any:
        """The arguments in the form that `bind` takes. Raises `InvalidArguments`."""

    def bind(self, validated: Any, context: ToolContext) -> Callable[[], Any]:
        """The call, ready to be made."""


class FunctionSignature:
    """The parameters of a Python callable."""

    description: str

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

        self.takes_context = len(offered) < len(self._parameters)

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
                    if getattr(error, "code", None) == "typed-dict-version":  # inside a dataclass
                        fix = "Before Python 3.12, import TypedDict from typing_extensions."
                    raise self._refuse(each, f"has the type {hints[each.name]}, which has no schema. {fix}") from error
            raise
        self._document(_docstrings(function, code), dict.fromkeys(inspect.signature(defined).parameters) | hints)
        with suppress(Exception):  # a return type may exist only for type checkers
            if returns := annotated_text(_resolve(inspect.signature(function).return_annotation, namespace)):
                self.description = join(self.description, f"Returns: {returns}", between="\n\n")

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
            return _resolve(parameter.annotation, namespace)
        except Exception as error:
            fix = "Define or import the type at the top level of the module, above the tool."
            raise self._refuse(parameter, f"has a type that cannot be resolved ({error}). {fix}") from None

    def _build(self, offered: list[inspect.Parameter], hints: dict[str, Any]) -> tuple[type[BaseModel], JsonObject]:
        fields: dict[str, Any] = {}
        for each in offered:
            hint: Any = Annotated[for_pydantic(hints[each.name]), Field(alias=each.name)]
            fields[self._fields[each.name]] = hint if each.default is each.empty else (hint, each.default)
        model = create_model("Arguments", __config__={"extra": "forbid"}, **fields)
        return model, model.model_json_schema(schema_generator=ToolSchema)

    def _document(self, docstrings: list[str], hints: dict[str, Any]) -> None:
        parts = [split_docstring(each, hints) for each in docstrings]
        self.description = join(*(text for text, _ in parts), between="\n\n")
        for name, schema in self.schema["properties"].items():
            add_description(schema, *(entries.get(name) for _, entries in parts))

    def validate(self, arguments: JsonObject) -> BaseModel:
        refuse_unknown(arguments, self._fields)
        with suppress(Exception):
            return self._model.model_validate_json(to_json(arguments))
        try:
            return self._model.model_validate_json(to_json(as_meant(arguments, self.schema)))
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


def _docstrings(function: Callable[..., Any], code: Callable[..., Any]) -> list[str]:
    """A partial may have been given its own. An object has its class's and that of its `__call__`."""
    if isinstance(function, partial) and (own := vars(function).get("__doc__")):
        return [inspect.cleandoc(own)]
    defined = underlying(function)
    return [inspect.getdoc(defined) or "", "" if code is defined else inspect.cleandoc(code.__doc__ or "")]


def _resolve(annotation: Any, namespace: dict[str, Any]) -> Any:
    """One annotation alone, so that another that cannot be resolved does no harm."""
    holder = SimpleNamespace(__annotations__={"hint": annotation})
    return get_type_hints(holder, namespace, include_extras=True)["hint"]


def _is_context(hint: Any) -> bool:
    if get_origin(hint) in (Annotated, Union, UnionType):
        return any(_is_context(each) for each in get_args(hint))
    return isinstance(kind := get_origin(hint) or hint, type) and issubclass(kind, RunContext)
