"""What an agent says about a knowledge base. The feature `knowledge` does the rest."""

import re
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Literal, get_args

from ..core.errors import ConfigurationError

Scope = Literal["shared", "tenant", "user"]


@dataclass
class KnowledgeSpec:
    """A knowledge base's options, checked. `Knowledge` adds the ways to use it in process."""

    name: str
    path: str | Path | None = None
    _: KW_ONLY
    scope: Scope = "shared"
    description: str | None = None

    def __post_init__(self) -> None:
        is_name = isinstance(self.name, str) and re.fullmatch(r"\w[\w.-]{0,59}", self.name)
        self._require(is_name, "a name is 1 to 60 letters, digits, dots and hyphens")
        self._require(self.scope in get_args(Scope), f"scope is one of {', '.join(get_args(Scope))}")
        self._require(isinstance(self.description, str | None), "description must be one string")
        if self.path is not None:
            self._require(isinstance(self.path, Path | str) and self.path, "path names a folder")
            self.path = Path(self.path).expanduser().resolve()
            self._require(self.path.is_dir(), f"there is no folder {str(self.path)!r}")
            self._require(self.scope == "shared", "a folder is the same for everyone, so its scope is shared")

    def _require(self, condition: object, otherwise: str) -> None:
        if not condition:
            raise ConfigurationError(f"Knowledge {self.name!r}: {otherwise}.")
