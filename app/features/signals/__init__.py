"""Signals: data from outside, for a workflow that waits for it."""

from typing import Any

from ...core.encoding import to_json
from ...core.errors import Conflict, InvalidRequest, TooMany
from ...core.records import is_name
from ...core.runs import FINISHED, Run, Signal
from ...service.feature import Feature
from ...service.sizes import check_text
from ...store import inbox, runs, steps
from ...store.database import Session
from ...store.runs import StoredRun

MAX_INBOX = 10_000


class Signals(Feature):
    async def send(self, owner: str, run_id: str, name: str, data: Any, key: str | None = None) -> Run:
        """Once this returns, the wait of that name gets the data. Sending the same again changes nothing."""
        if not is_name(name):
            raise InvalidRequest("A signal's name is 1 to 255 printable characters.")
        check_text(self.runtime.settings, "The signal's data", data)
        async with self.runtime.database.transaction() as db:
            # A wait that times out takes this lock too, so a signal is either in time or refused.
            root = await runs.get_root(db, owner, run_id, lock=True)
            addressed = await runs.get(db, owner, run_id)
            workflows, waits = await _workflows(db, root, addressed), await _waits(db, root, addressed, name)
            target = _target(workflows, waits)
            # One that came before any wait is still with the outermost workflow, until a child takes it.
            holders = {target, *(each.id for each in workflows if each.id not in waits)}
            for earlier in await inbox.signals(db, root.root_id, name):
                if not target or earlier.run_id in holders or (key and earlier.key == key):
                    if to_json(earlier.data) == to_json(data):
                        return addressed.run
                    raise Conflict(f"The run has had another signal {name!r}.", code="signal_repeated")
            if not target and workflows and waits:
                raise Conflict(f"The wait for {name!r} has ended.", code="signal_too_late")
            if not target:
                detail = f"The run is {addressed.run.status}, and no workflow in it can take that signal."
                raise Conflict(detail, code="run_not_waiting")
            if root.inbox_count >= MAX_INBOX:
                raise TooMany(f"A run takes at most {MAX_INBOX:,} signals.", code="too_many_signals")
            signal = Signal(signal=name, run_id=target, data=data, key=key)
            await inbox.post(db, root.root_id, root.inbox_count, [signal])
            await runs.wake(db, root)
        self.runtime.worker.look_for_runs()
        return addressed.run


async def _workflows(db: Session, root: StoredRun, addressed: StoredRun) -> list[Run]:
    """Those that a signal may be for. A root run shows its children's waits as its own, so it takes theirs too."""
    if root.run.status in FINISHED or root.cancel_requested or addressed.run.status in FINISHED:
        return []
    found = [addressed, *(await runs.unfinished_members(db, root) if addressed.run.id == root.root_id else ())]
    return [each.run for each in found if each.state.config.is_workflow]


async def _waits(db: Session, root: StoredRun, addressed: StoredRun, name: str) -> dict[str, bool]:
    """Each run that has come to a wait of that name, and whether that is still open."""
    return {
        run_id: not ("order" in step or step.get("is_closed"))
        for run_id, step in (await steps.named(db, root.thread_uid, root.root_id, name)).items()
        if step["kind"] == "signal" and addressed.run.id in (root.root_id, run_id)
    }


def _target(workflows: list[Run], waits: dict[str, bool]) -> str | None:
    """The workflow that waits. Before there has been any wait it is the outermost, if there is just one of those."""
    if waits:
        return next((each.id for each in workflows if waits.get(each.id)), None)
    ids = {each.id for each in workflows}
    outermost = [each.id for each in workflows if each.parent_run_id not in ids]
    return outermost[0] if len(outermost) == 1 else None
