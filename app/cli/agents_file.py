"""Loading a user's agents file."""

import sys
import traceback
from collections.abc import Iterator
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, NamedTuple

import typer
from starlette.applications import Starlette
from starlette.routing import Router
from starlette.types import ASGIApp

from ..agent.runnable import Runnable
from ..api.app import TreadleApp
from ..api.service import Service
from ..core.errors import ConfigurationError
from ..features.schedules import Schedule
from ..features.webhooks import Webhook
from ..main import create_app
from ..settings import Settings

AgentsFile = Annotated[Path | None, typer.Argument(help="A Python file of agents. By default, a built-in assistant.")]

DECLARATIONS = {"schedules": Schedule, "webhooks": Webhook}  # by the option of `create_app` that takes them
SPARE_PACKAGE = "_treadle_project"  # stands in for a folder whose name cannot be imported


class LoadedApp(NamedTuple):
    app: ASGIApp
    services: list[Service]  # the app's own, or those of the apps that it mounts or wraps


def load_agents(path: Path) -> list[Runnable]:
    """Every agent that the file names at its top level, or else those that its app serves."""
    module = load_module(path)
    agents = _agents_in(module)
    if not agents and (own := _app_in(module, path)):
        agents = [agent for service in own.services for agent in service.agents.values()]
    return _at_least_one(agents, path)


def load_app(path: Path | None, settings: Settings | None = None) -> LoadedApp:
    """The file's own app, if it made one with `create_app`. Otherwise a new app for its agents."""
    return app_of(load_module(path), path, settings) if path else _new_app(None, settings=settings)


def app_of(module: ModuleType, path: Path, settings: Settings | None = None) -> LoadedApp:
    declared = {option: _all_in(module, kind) for option, kind in DECLARATIONS.items()}
    if own := _app_in(module, path):
        _check_all_given(declared, own, path)
        return own
    return _new_app(_at_least_one(_agents_in(module), path), settings=settings, **declared)


def _new_app(agents: list[Runnable] | None, **options: Any) -> LoadedApp:
    app = create_app(agents, **options)
    return LoadedApp(app, [app.state.service])


def _agents_in(module: ModuleType) -> list[Runnable]:
    return [value for value in vars(module).values() if isinstance(value, Runnable)]


def _all_in(module: ModuleType, kind: type) -> list[object]:
    """Those that the file names at its top level, alone or in a list."""
    groups = [value if isinstance(value, list | tuple) else [value] for value in vars(module).values()]
    return list({id(each): each for group in groups for each in group if isinstance(each, kind)}.values())


def _check_all_given(declared: dict[str, list[object]], own: LoadedApp, path: Path) -> None:
    given = {id(each) for service in own.services for each in service.setup.declared}
    for option, found in declared.items():
        if missing := [each for each in found if id(each) not in given]:
            raise ConfigurationError(f"{path.name} makes its own app, so pass {missing[0]!r} to its {option}=[...].")


def _at_least_one(agents: list[Runnable], path: Path) -> list[Runnable]:
    if not agents:
        raise ConfigurationError(f"{path.name} defines no agent. Add one, such as `assistant = Agent(name=...)`.")
    return agents


def _app_in(module: ModuleType, path: Path) -> LoadedApp | None:
    """The one named `app`, or the only one. To pass it over would drop its `authenticate` and its settings."""
    if (app := vars(module).get("app")) and (services := list(_services_in(app))):
        return LoadedApp(app, services)
    apps = {value: name for name, value in vars(module).items() if isinstance(value, TreadleApp)}
    if len(apps) > 1:
        raise ConfigurationError(f"{path.name} makes several apps: {', '.join(apps.values())}. Name one of them `app`.")
    return next((LoadedApp(app, [app.state.service]) for app in apps), None)


def _services_in(app: object) -> Iterator[Service]:
    if isinstance(app, TreadleApp):
        yield app.state.service
    elif isinstance(app, Starlette | Router):
        for route in app.routes:
            yield from _services_in(route)
    elif callable(inner := getattr(app, "app", None)) and callable(app):  # a mount, or middleware
        yield from _services_in(inner)


def load_module(path: Path) -> ModuleType:
    if not path.is_file():
        raise ConfigurationError(f"There is no file {str(path)!r}.")
    path = path.resolve()
    try:
        return _import(path)
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f"{path.name}, line {lines[-1]}" if lines else path.name
        raise ConfigurationError(f"{where}: {type(error).__name__}: {error}") from error


def _import(path: Path) -> ModuleType:
    """For `shop/agents.py`, each of `import prices`, `from . import prices` and `from shop import prices` works."""
    top = _top_package(path.parent)
    sys.path.insert(0, str(path.parent))
    sys.path.append(str(Path.cwd()))
    if (top / "__init__.py").exists():
        sys.path.append(str(top.parent))
    package = ".".join([_register_package(top), *path.parent.relative_to(top).parts])
    import_module(package)
    name = package if path.stem == "__init__" else f"{package}.{path.stem.replace('.', '_')}"
    if name in sys.modules:  # its package has imported it
        return sys.modules[name]
    spec = spec_from_file_location(name, path, loader=SourceFileLoader(name, str(path)))
    assert spec and spec.loader
    module = sys.modules[name] = module_from_spec(spec)
    if _is_free(path.stem, path):
        sys.modules[path.stem] = module  # or a neighbour's `import agents` would run the file a second time
    spec.loader.exec_module(module)
    return module


def _top_package(folder: Path) -> Path:
    """The outermost folder of the package that this one is part of."""
    for outer in folder, *folder.parents:
        if (outer / "__init__.py").exists() and not (outer.parent / "__init__.py").exists():
            return outer if all(map(str.isidentifier, folder.relative_to(outer).parts)) else folder
    # With no __init__.py, names start from the working folder, as they do for `python -m`.
    names = folder.relative_to(Path.cwd()).parts if folder.is_relative_to(Path.cwd()) else ()
    return Path.cwd() / names[0] if names and all(map(str.isidentifier, names)) else folder


def _register_package(folder: Path) -> str:
    """Make the folder importable, under its own name unless that would hide another module."""
    name = folder.name if _is_free(folder.name, folder) else SPARE_PACKAGE
    init = folder / "__init__.py"
    spec = spec_from_file_location(name, init) if init.exists() else ModuleSpec(name, None, is_package=True)
    assert spec
    spec.submodule_search_locations = [str(folder)]
    package = sys.modules[name] = module_from_spec(spec)
    if init.exists() and spec.loader:
        spec.loader.exec_module(package)
    return name


def _is_free(name: str, place: Path) -> bool:
    """Whether importing the name would find this file or folder, or nothing."""
    if not name.isidentifier() or name in sys.modules:
        return False
    spec = find_spec(name)
    return not spec or str(place) in (spec.origin, *(spec.submodule_search_locations or ()))
