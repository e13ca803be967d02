from tests.support.servers import wait_until
from tests.support.service import Client, ok

KEY = "a-service-key-for-these-tests"


def as_user(api, user=None, tenant=None, roles=None):
    headers = {"Authorization": f"Bearer {KEY}", "X-User-Id": user, "X-Tenant-Id": tenant, "X-Roles": roles}
    return Client(api.url, headers={name: value for name, value in headers.items() if value})


def reaches(api, run_id, status, wait=None):
    """The run, once it has that status and waits for that name."""
    seen = []

    def has_it():
        seen[:] = [ok(api.get(f"/runs/{run_id}"))]
        return seen[0]["status"] == status and (wait is None or seen[0]["wait"]["name"] == wait)

    wait_until(has_it, f"run {run_id} to be {status}")
    return seen[0]


def signal(api, run_id, name, data=None):
    return api.post(f"/runs/{run_id}/signals/{name}", json=data)


def settled(api, thread, count):
    """The thread's messages, once it has that many and is free."""

    def is_free():
        now = ok(api.get(f"/threads/{thread}"))
        return now["message_count"] >= count and not now["active_run_id"]

    wait_until(is_free, f"{count} messages in the thread")
    return api.messages(thread)
