"""When a schedule is due."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import islice, pairwise
from zoneinfo import ZoneInfo, available_timezones

from ...core.errors import InvalidRequest

MAX_CRON_CHARS = 200
SAMPLE = 400  # occurrences: a year's worth of a daily line, and a day's worth of one that is due every four minutes
SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def zone_named(name: str) -> ZoneInfo:
    if name == "UTC":  # which spares reading the list
        return ZoneInfo(name)
    if key := _zone_names().get(name.strip().lower()):
        return ZoneInfo(key)
    detail = f"timezone: there is no time zone {name[:60]!r}. Use a name such as Europe/Paris."
    raise InvalidRequest(detail, code="invalid_timezone")


def in_utc(at: datetime, timezone: str) -> datetime:
    """A time with no offset is one on the clocks of that zone."""
    try:
        return (at if at.tzinfo else at.replace(tzinfo=zone_named(timezone))).astimezone(UTC)
    except OverflowError:
        raise InvalidRequest(f"at: {at.isoformat()} is out of range.") from None


def occurrences(cron: str, timezone: str, after: datetime) -> Iterator[datetime]:
    from cronsim import CronSim, CronSimError

    start = after.astimezone(zone_named(timezone))
    try:
        if len(cron) > MAX_CRON_CHARS:
            raise CronSimError(f"Over {MAX_CRON_CHARS} characters")
        times = CronSim(SHORTHANDS.get(cron.strip().lower(), cron), start)
    except (CronSimError, ValueError) as error:
        detail = f"cron: {cron[:80]!r} is not a cron line such as '0 9 * * mon-fri'. {error}."
        raise InvalidRequest(detail, code="invalid_cron") from None
    with suppress(OverflowError):  # the calendar has ended
        # While the clocks repeat an hour, a time of day that comes later may have passed already.
        yield from (time for local in times if (time := local.astimezone(UTC)) > after)


def first_occurrence(cron: str, timezone: str, after: datetime) -> datetime:
    if first := next(occurrences(cron, timezone, after), None):
        return first
    raise InvalidRequest(f"cron: {cron!r} names a day that never comes.", code="invalid_cron")


def comes_sooner(cron: str, gap: timedelta, after: datetime) -> bool:
    """Whether two of its occurrences are closer than that. A clock change does not count."""
    return any(later - earlier < gap for earlier, later in pairwise(islice(occurrences(cron, "UTC", after), SAMPLE)))
