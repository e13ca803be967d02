"""Cuts a replica off from its database at each commit of some work in turn, and has another replica finish the work."""

from contextlib import ExitStack, suppress

import httpx
import pytest

from tests.durability.proxy import Proxy
from tests.durability.scene import NEVER
from tests.support.databases import end_leases
from tests.support.servers import wait_until
from tests.support.service import serving
from treadle import Settings, create_app

AT_ONCE = 6  # cases, since each spends much of its time waiting
PATIENCE = 2  # seconds, after which a silent victim is asked again, unless it has been cut off


class Case:
    """The work. Its agent has the case's name, so that no other case's replica carries it on."""

    name, agent, webhooks = None, None, ()

    def prepare(self, api):
        """What comes before the commits that are cut."""

    def go_on(self, api):
        """Sends or reads what comes next, as a client would that never knows what got through. True at the end."""
        raise NotImplementedError

    def check(self, api):
        raise NotImplementedError


def sweeping(test):
    """Marks a test that takes `stored`: whether the database stores the commit at which the replica is cut off."""
    both_ways = pytest.mark.parametrize("stored", [False, True], ids=["rolled back", "stored unheard"])
    return pytest.mark.slow(pytest.mark.timeout(600)(both_ways(test)))


def sweep(new_case, url, stored, folder, pool):
    """Cuts `new_case(name)` at commit 1, another at commit 2, and so on. Returns the cases that were cut."""

    def attempt(number):
        case = new_case(f"case{number:03}")
        return case if _interrupt(case, number, url, stored, folder) else None

    cases = []
    while all(cases):
        cases += pool.map(attempt, range(len(cases) + 1, len(cases) + 1 + AT_ONCE))
    return list(filter(None, cases))


def _interrupt(case, number, url, stored, folder):
    """False if the case has fewer commits."""

    def replica(address, **settings):
        same = {"data_dir": folder, "lease_seconds": NEVER, "shutdown_seconds": 0, "_env_file": None}
        chosen = Settings(database_url=address, **same, **settings)
        return serving(create_app([case.agent], settings=chosen, webhooks=case.webhooks))

    with Proxy(url) as proxy, replica(proxy.url, database_pool_size=2) as victim, ExitStack() as stack:
        stack.callback(proxy.restore)
        case.prepare(victim)
        proxy.cut_at_commit(number, stored=stored)
        usual, victim.timeout = victim.timeout, PATIENCE
        wait_until(lambda: proxy.tripped.is_set() or _has_ended(case, victim), f"the cut or the end of {case.name}")
        victim.timeout = usual
        if was_cut := proxy.tripped.is_set():
            end_leases(url, case.name)
        else:
            proxy.restore()

        survivor = stack.enter_context(replica(url))
        wait_until(lambda: _has_ended(case, survivor), f"the end of {case.name}")
        case.check(survivor)
        proxy.restore()  # the old owner comes back with its writes still in hand, and must store none of them
        wait_until(lambda: _is_ready(victim), "the old owner")
        case.check(victim)
    return was_cut


def _has_ended(case, api):
    try:
        with suppress(httpx.TimeoutException):
            return case.go_on(api)
    except httpx.HTTPStatusError as error:
        assert error.response.status_code in (409, 503), error.response.read()
    return False


def _is_ready(api):
    status = api.get("/ready").status_code
    assert status in (200, 503)
    return status == 200
