"""`treadle init`."""

import os
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from ..core.errors import ConfigurationError
from .output import naming_failures

TEMPLATES = {"agents.py": "agents.py", "test_agents.py": "test_agents.py", ".env": "env", ".gitignore": "gitignore"}


def init(folder: Annotated[Path, typer.Argument(help="Where to write. It is made if need be.")] = Path()) -> None:
    """Start a project: an agents file, a test and a .env file. It overwrites nothing."""
    names = [name for name in TEMPLATES if name != ".gitignore" or not os.path.lexists(folder / name)]
    if taken := [name for name in names if os.path.lexists(folder / name)]:
        raise ConfigurationError(f"{folder.resolve()} already has {', '.join(taken)}. Name an empty folder.")
    with naming_failures(folder):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".env").touch(0o600)  # it will hold keys
        for name in names:
            (folder / name).write_bytes((files(__package__) / "templates" / f"{TEMPLATES[name]}.txt").read_bytes())
    print(f"Wrote {', '.join(names)} in {folder.resolve()}.")
    if ".gitignore" not in names:
        print("Make sure that your .gitignore lists .env.")
    print("Put a provider's key in .env. Then run `treadle check agents.py` and `treadle serve agents.py` there.")
