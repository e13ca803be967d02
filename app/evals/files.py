"""Reading a file of cases."""

import json
from os import PathLike
from pathlib import Path

from pydantic import ValidationError

from ..core.encoding import from_json
from ..core.errors import InvalidRequest
from ..core.schemas import describe, problems_in
from ..features.evals import Case


def load_cases(file: str | PathLike[str]) -> list[Case]:
    """One JSON object a line. A case with no name is named after its line."""
    path, cases = Path(file), dict[str, Case]()
    # Not `splitlines`, which also breaks at characters that a JSON string may hold.
    for number, line in enumerate(read_text(path).replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        if not (line := line.lstrip("\ufeff").strip()):
            continue
        try:
            case = Case.model_validate(from_json(line))
        except ValidationError as error:
            raise InvalidRequest(f"{path}, line {number}: {describe(problems_in(error))}") from None
        except ValueError as error:
            cause = str(error).replace("line 1 ", "")
            raise InvalidRequest(f"{path}, line {number}: it is not one whole JSON object: {cause}.") from None
        case.name = case.name or f"line {number}"
        if cases.setdefault(case.name, case) is not case:
            raise InvalidRequest(f"{path}, line {number}: an earlier case is also named {case.name!r}.")
    if not cases:
        raise InvalidRequest(f"{path} holds no case.")
    return list(cases.values())


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise InvalidRequest(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidRequest(f"{path}, line {number}: it is not UTF-8. Save the file as that.") from None
