"""Column types that behave the same on every database."""

from typing import Any

from sqlalchemy import LargeBinary, String, Text
from sqlalchemy.ext.compiler import compiles


class Name(String):
    """Short text that is compared exactly."""


class Document(Text):
    """Text of any length."""


class Bytes(LargeBinary):
    """Of any length."""


def _exact_collation(compiler: Any) -> str:
    # MySQL's defaults ignore case, accents and trailing spaces, which would make two users one.
    return "utf8mb4_nopad_bin" if compiler.dialect.is_mariadb else "utf8mb4_0900_bin"


@compiles(Name, "mysql")
def _mysql_name(name: Name, compiler: Any, **_: Any) -> str:
    return f"VARCHAR({name.length}) CHARACTER SET utf8mb4 COLLATE {_exact_collation(compiler)}"


@compiles(Document, "mysql")
def _mysql_document(_document: Document, compiler: Any, **_: Any) -> str:
    return f"LONGTEXT CHARACTER SET utf8mb4 COLLATE {_exact_collation(compiler)}"


@compiles(Bytes, "mysql")
def _mysql_bytes(_bytes: Bytes, _compiler: Any, **_: Any) -> str:
    return "LONGBLOB"
