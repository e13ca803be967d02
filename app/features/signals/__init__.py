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
    async def send(self, owner: str, run_id: str, name: str, data: Any) -> Run:
        """Once this returns, the wait of that name gets the data. Sending the same again changes nothing."""
        if not is_name(name):
            raise InvalidRequest("A signal's name is 1 to 255 printable characters.")
        check_text(self.runtime.settings, "The signal's data", data)
        async with self.runtime.database.transaction() as db:
            # A wait that times out takes this lock too, so a signal is either in time or refused.
            root = await runs.get_root(db, owner, run_id, lock=True)
            addressed = await runs.get(db, owner, run_id)
            sent = [
                item for item in await inbox.read(db, root.root_id) if isinstance(item, Signal) and item.signal == name
            ]
            target = await _waiter(db, root, addressed, name)
            if earlier := next((each for each in sent[::-1] if not target or each.run_id == target.run.id), None):
                if to_json(earlier.data) == to_json(data):
                    return addressed.run
                raise Conflict(f"The run has had another signal {name!r}.", code="signal_repeated")
            if not target:
                raise Conflict(
                    f"The run is {addressed.run.status}, and no workflow in it can take that signal.",
                    code="run_not_waiting",
                )
            if (step := await steps.find(db, target.run.id, name)) and ("order" in step or step.get("is_closed")):
                raise Conflict(f"The wait for {name!r} has ended.", code="signal_too_late")
            if root.inbox_count >= MAX_INBOX:
                raise TooMany(f"A run takes at most {MAX_INBOX:,} signals.", code="too_many_signals")
            await inbox.post(db, root.root_id, root.inbox_count, [Signal(signal=name, run_id=target.run.id, data=data)])
            await runs.wake(db, root)
        self.runtime.worker.look_for_runs()
        return addressed.run


async def _waiter(db: Session, root: StoredRun, addressed: StoredRun, name: str) -> StoredRun | None:
    """The workflow that a signal is for. A root run shows its children's waits as its own, so it takes theirs too."""
    if root.run.status in FINISHED or root.cancel_requested or addressed.run.status in FINISHED:
        return None
    is_root = addressed.run.id == root.root_id
    workflows = [addressed, *(await runs.unfinished_members(db, root) if is_root else ())]
    workflows = [each for each in workflows if each.state.config.waits_for_deploy and each.run.kind != "system"]
    for each in workflows:
        if (step := await steps.find(db, each.run.id, name)) and step["kind"] == "signal" and "order" not in step:
            return each
    # It has come before its wait, so it goes to the outermost workflow, if there is just one of those.
    ids = {each.run.id for each in workflows}
    outermost = [each for each in workflows if each.run.parent_run_id not in ids]
    return outermost[0] if len(outermost) == 1 else None
