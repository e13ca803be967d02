"""Loading a user's agents file."""

import sys
import traceback
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path

from ..agent.spec import AgentSpec
from ..core.errors import ConfigurationError


def load_agents(path: Path) -> list[AgentSpec]:
    """Every agent that the file names at its top level."""
    if not path.is_file():
        raise ConfigurationError(f"There is no file {str(path)!r}.")
    path = path.resolve()
    sys.path.insert(0, str(path.parent))  # it may import its neighbours, as a script would
    name = path.stem if path.stem not in sys.modules else f"_treadle_{path.stem}"
    loader = SourceFileLoader(name, str(path))
    spec = spec_from_loader(name, loader)
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    try:
        loader.exec_module(module)
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f"{path.name}, line {lines[-1]}" if lines else path.name
        raise ConfigurationError(f"{where}: {type(error).__name__}: {error}") from error
    if not (agents := [value for value in vars(module).values() if isinstance(value, AgentSpec)]):
        raise ConfigurationError(f"{path.name} defines no agent. Add one, such as `assistant = Agent(name=...)`.")
    return agents
