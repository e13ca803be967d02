"""What an author wrote about a tool, its parameters and their types.

Docstring parsers keep the parts that they know and drop the rest. Here an entry is moved to its parameter, and every
other line stays in the description.
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Mapping
from itertools import pairwise
from types import UnionType
from typing import Annotated, Any, NotRequired, Required, Union, get_args, get_origin

from typing_extensions import Doc

_HEADING = re.compile(r"[#* ]*(keyword |other )?(args|arguments|params|parameters)[:*]*", re.IGNORECASE)
_UNDERLINE = re.compile(r"[-=]{3,}")
_ENTRY = re.compile(r"(?:[-*] +)?[`*]*(?P<name>\w+)[`*]* *(?:\((?P<type>.*?)\))? *(?::|--?(?= )|$)(?P<text>.*)")
_FIELD = re.compile(r"[:@](?P<kind>param|parameter|arg|keyword|type) +(?:(?P<type>[^:]+) )?(?P<name>\w+):(?P<text>.*)")
_TYPE_WORDS = {"optional", "required", "or", "of", "none", "string", "integer", "boolean"}


def split_docstring(docstring: str, hints: Mapping[str, Any]) -> tuple[str, dict[str, str]]:
    """The text less the entries of the parameters in `hints`, and those entries. Google, NumPy, Sphinx or Epytext."""
    lines, at = docstring.splitlines(), 0
    kept: list[str] = []
    entries: dict[str, str] = {}
    heading: list[str] = []  # of a list of parameters; held back until a line under it is kept
    section: int | None = None  # that heading's indentation
    is_numpy = False
    while at < len(lines):
        line, text = lines[at], lines[at].strip()
        found = _FIELD.fullmatch(text) or (_ENTRY.fullmatch(text) if section is not None else None)
        end = at + 1
        if found and (name := found["name"]) in hints:
            end = _end_of_block(lines, at)
            kind, first, rest = found["type"], found["text"], textwrap.dedent("\n".join(lines[at + 1 : end]))
            if found.groupdict().get("kind") == "type" or (is_numpy and found.re is _ENTRY):
                kind, first = first.strip(), ""
            said = f"{first.strip()}\n{rest}".strip()
            entries[name] = join(entries.get(name), f"{_beyond_the_type(kind, hints[name])} {said}")
        elif _HEADING.fullmatch(text):
            is_numpy = end < len(lines) and bool(_UNDERLINE.fullmatch(lines[end].strip()))
            end += is_numpy
            heading, section = lines[at:end], _indent(line)
        else:
            if text and section is not None:
                if _indent(line) > section:
                    kept += heading
                    heading, end = [], _end_of_block(lines, at)
                else:
                    section = None
            kept += lines[at:end]
        at = end
    return re.sub(r"\n\s*\n\s*\n", "\n\n", "\n".join(kept)).strip(), entries


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _end_of_block(lines: list[str], start: int) -> int:
    end = start + 1
    for at in range(end, len(lines)):
        if lines[at].strip():
            if _indent(lines[at]) <= _indent(lines[start]):
                break
            end = at + 1
    return end


def _beyond_the_type(written: str | None, hint: Any) -> str:
    """The place for a type may hold more than the schema says, as in `amount (in cents): ...`."""
    words, known = (set(re.findall(r"\w+", str(each).lower())) for each in (written or "", hint))
    return "" if words <= known | _TYPE_WORDS else f"({written})"


def annotated_text(hint: Any) -> str:
    """The strings and `Doc`s of an `Annotated`, also of one that is optional or a list's item."""
    origin, args = get_origin(hint), get_args(hint)
    if origin is Annotated:
        notes = [each.documentation if isinstance(each, Doc) else each for each in args[1:]]
        return join(annotated_text(args[0]), *(inspect.cleandoc(each) for each in notes if isinstance(each, str)))
    return join(*map(annotated_text, args)) if origin in (Union, UnionType, Required, NotRequired, list, set) else ""


def attribute_docstrings(cls: type) -> dict[str, str]:
    """The strings that stand under a class's fields or members, where its source can be read."""
    found = {}
    for owner in reversed(cls.__mro__):
        if owner.__module__.partition(".")[0] in ("builtins", "enum", "pydantic", "treadle", "typing"):
            continue  # to find a class's source means to parse its whole module
        try:
            definition = ast.parse(textwrap.dedent(inspect.getsource(owner))).body[0]
        except (OSError, TypeError, SyntaxError):
            continue
        for pair in pairwise(getattr(definition, "body", ())):
            match pair:
                case (
                    ast.AnnAssign(target=ast.Name(id=name)) | ast.Assign(targets=[ast.Name(id=name)]),
                    ast.Expr(value=ast.Constant(value=str(text))),
                ):
                    found[name] = inspect.cleandoc(text)
    return found


def join(*texts: str | None, between: str = "\n") -> str:
    """Each text once."""
    return between.join(dict.fromkeys(text.strip() for text in texts if text and text.strip()))
