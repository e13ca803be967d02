from datetime import datetime

from tests.support.servers import wait_until
from tests.support.service import ok
from treadle.core.clock import clock


def skip_to(moment):
    clock.advance((datetime.fromisoformat(moment) if isinstance(moment, str) else moment) - clock.now())


def add(api, **body):
    return ok(api.post("/schedules", json=body), 201)


def get(api, schedule):
    return ok(api.get(f"/schedules/{schedule['id']}"))


def change(api, schedule, **changes):
    return ok(api.patch(f"/schedules/{schedule['id']}", json=changes))


def listed(api, **filters):
    return ok(api.get("/schedules", params=filters))["data"]


def runs(api, schedule):
    return ok(api.get(f"/schedules/{schedule['id']}/runs"))["data"]


def passed(api, schedule):
    """The schedule, once the occurrence that it shows has been dealt with and its run has come to rest."""
    after = wait_until(lambda: (now := get(api, schedule))["next_run_at"] != schedule["next_run_at"] and now, "it")
    if after["last_run_id"]:
        api.result(after["last_run_id"])
    return after


def occur(api, schedule):
    skip_to(schedule["next_run_at"])
    return passed(api, schedule)
