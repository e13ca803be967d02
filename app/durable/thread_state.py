"""`ctx.state`: a small JSON mapping for each thread."""

from collections.abc import Collection

from ..core.encoding import from_json, nests_deeper, to_json
from ..core.errors import InvalidRequest
from ..core.records import JsonObject
from ..core.runs import StateChange

MAX_BYTES, MAX_NESTING = 64 * 1024, 64


class ThreadState:
    """Users' code changes `values` freely. A step then takes the change, to store it with the rest of its work."""

    def __init__(self, stored: JsonObject) -> None:
        self.stored = stored
        self.values: JsonObject = from_json(to_json(stored)) if stored else {}

    def take_change(self) -> StateChange | None:
        """What differs from the stored state. If that cannot be stored, it is undone and this raises."""
        if not (self.values or self.stored):
            return None
        try:
            new = checked(self.values)
        except InvalidRequest:
            self.undo()
            raise
        old, self.stored = self.stored, new
        changed = {
            name: value for name, value in new.items() if name not in old or to_json(old[name]) != to_json(value)
        }
        removed = [name for name in old if name not in new]
        return StateChange(changed=changed, removed=removed) if changed or removed else None

    def apply(self, changed: JsonObject, removed: Collection[str]) -> None:
        self.values.update(changed)
        for name in removed:
            self.values.pop(name, None)

    def undo(self) -> None:
        self.values.clear()
        self.values.update(from_json(to_json(self.stored)))


def checked(state: JsonObject) -> JsonObject:
    """A copy in JSON's types."""
    try:
        data = to_json(state)
        copy: JsonObject = from_json(data)
    except Exception as error:
        raise InvalidRequest(f"The thread's state cannot be written as JSON: {error}", code="state_invalid") from None
    if len(data) > MAX_BYTES or nests_deeper(copy, MAX_NESTING):
        detail = f"The thread's state may take {MAX_BYTES:,} bytes, and nest {MAX_NESTING} levels."
        raise InvalidRequest(detail, code="state_invalid")
    return copy
