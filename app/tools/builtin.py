"""Tools that any agent can be given."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from datetime import timezone as fixed_offset
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from ..core.errors import ToolError
from ..core.files import File
from .approval import Approval
from .arithmetic import calculate
from .definition import tool


@tool(risk="read_only")
def calculator(expression: str) -> str:
    """Calculate an arithmetic expression.

    Args:
        expression: For example (2 + 3) * 4 or sqrt(2) ^ 3.
    """
    return calculate(expression)


@tool(risk="read_only")
def current_time(timezone: str = "UTC") -> str:
    """Get the current date and time.

    Args:
        timezone: For example UTC or Europe/Paris.
    """
    zone = _zone(timezone)
    moment = datetime.now(zone)
    return f"{moment:%A}, {moment.isoformat(timespec='seconds')} ({zone})"


@tool(approval=Approval(), editable=True, idempotent=True)
def write_file(filename: str, text: str) -> File:
    """Write a text file for the user to download.

    Args:
        filename: For example notes.txt.
    """
    return File(filename, text.encode())


def _zone(name: str) -> tzinfo:
    key = name.strip().lower().replace(" ", "_")
    if key in ("", "utc", "z"):
        return UTC
    if match := re.fullmatch(r"(?:utc|gmt)?_?([+-])([01]?\d):?([0-5]\d)?", key):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return fixed_offset(offset if match[1] == "+" else -offset)
    if key not in _zone_names():
        raise ToolError(f"There is no time zone {name[:60]!r}. Use a name such as Europe/Paris, or UTC+2.")
    return ZoneInfo(_zone_names()[key])


@cache
def _zone_names() -> dict[str, str]:
    """Each zone by its name and by its city, in lower case. `Etc/GMT+2` is two hours behind, so it needs its prefix."""
    names = sorted(available_timezones())
    return {name.lower().rpartition("/")[2]: name for name in names} | {name.lower(): name for name in names}
