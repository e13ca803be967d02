"""Other libraries' objects as plain data. They are known by their methods, so that none of them is imported."""

from contextlib import suppress
from types import SimpleNamespace
from typing import Any

_CONVERTERS = (
    "to_csv",  # pandas, whose `to_dict` loses rows that share a label
    "to_dicts",  # Polars
    "to_pylist",  # Arrow
    "tolist",  # NumPy, PyTorch and `array`
    "to_list",  # a Polars series
    "_asdict",  # SQLAlchemy's rows; public, as it is on a named tuple
    "to_dict",
    "model_dump",
)


def as_plain_data(value: Any) -> Any:
    """One step nearer to JSON's types, or the value itself if no way is known."""
    if isinstance(value, type):
        return value
    if type(value).__module__.partition(".")[0] == "numpy" and hasattr(value, "dtype"):
        if value.dtype.kind in "Mm":  # `tolist` would give a count of nanoseconds
            value = value.astype(str)
        elif value.dtype.kind == "f" and value.dtype.itemsize != 8:  # and 0.1 as 0.10000000149
            value = value.astype(str).astype(float)
    for name in _CONVERTERS:
        if callable(getattr(type(value), name, None)):
            with suppress(TypeError):  # a method of that name that needs arguments is some other method
                return getattr(value, name)()
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if hasattr(type(value), "keys") and hasattr(type(value), "__getitem__"):  # as sqlite3's and asyncpg's rows have
        return dict(value)
    return value


def as_text(value: Any) -> str:
    """What an object says of itself. Its attributes are not read, since they may hold what a model must not see."""
    kind: Any = type(value)
    is_silent = kind.__str__ is object.__str__ and kind.__repr__ is object.__repr__
    return f"[{kind.__name__} object, which has no form as JSON or text]" if is_silent else str(value)
