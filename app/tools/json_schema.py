"""The JSON Schema of a tool's parameters, as a model should see it."""

from contextlib import suppress
from typing import Any, get_type_hints

from pydantic.json_schema import GenerateJsonSchema

from ..core.records import JsonObject
from .descriptions import annotated_text, attribute_docstrings, join

_MEMBERS = "x-members"  # set aside until the end, since Pydantic overwrites an enum's description


class ToolSchema(GenerateJsonSchema):
    """Has the descriptions that Pydantic leaves out. Has no titles, which repeat the names at every model call."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def generate(self, schema: Any, mode: Any = "validation") -> JsonObject:
        generated = super().generate(schema, mode)
        for each in (generated, *generated.get("$defs", {}).values()):
            each.pop("title", None)
            add_description(each, *each.pop(_MEMBERS, ()))
        return generated

    def model_schema(self, schema: Any) -> JsonObject:
        return _describe_fields(super().model_schema(schema), schema["cls"])

    def dataclass_schema(self, schema: Any) -> JsonObject:
        return _describe_fields(super().dataclass_schema(schema), schema["cls"])

    def typed_dict_schema(self, schema: Any) -> JsonObject:
        generated = super().typed_dict_schema(schema)
        return _describe_fields(generated, schema["cls"]) if "cls" in schema else generated

    def enum_schema(self, schema: Any) -> JsonObject:
        generated, written = super().enum_schema(schema), attribute_docstrings(schema["cls"])
        members = [f"{each.value}: {written[each.name]}" for each in schema["members"] if each.name in written]
        return generated | {_MEMBERS: members} if members else generated


def add_description(schema: JsonObject, *texts: str | None) -> None:
    if description := join(schema.get("description"), *texts):
        schema["description"] = description


def _describe_fields(schema: JsonObject, cls: type) -> JsonObject:
    hints: dict[str, Any] = {}
    with suppress(NameError):  # Pydantic also finds the names of a function's locals
        hints = get_type_hints(cls, include_extras=True)
    written, fields = attribute_docstrings(cls), getattr(cls, "model_fields", {})
    for name in {*hints, *written}:
        key = getattr(fields.get(name), "alias", None) or name
        if isinstance(field := schema.get("properties", {}).get(key), dict):
            add_description(field, annotated_text(hints.get(name)), written.get(name))
    return schema
