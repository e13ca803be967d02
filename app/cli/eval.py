"""`treadle eval`."""

import asyncio
from contextlib import nullcontext
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

import typer

from ..core.errors import ConfigurationError
from .agents_file import app_of, load_module
from .output import naming_failures, whole_or_absent


def eval_(
    file: Annotated[Path, typer.Argument(help="A Python file of agents.")],
    cases: Annotated[Path, typer.Argument(help="A file with one case a line, as JSON.")],
    repeat: Annotated[int, typer.Option(min=1, help="Run each case this often, to show noise.")] = 1,
    concurrency: Annotated[int, typer.Option(min=1, help="The most runs at once.")] = 8,
    timeout: Annotated[float, typer.Option(min=0.001, help="Seconds for each run.")] = 300,
    judge: Annotated[str | None, typer.Option(help="The model that judges. By default, the default model.")] = None,
    scorer: Annotated[list[str] | None, typer.Option(help="A function in the agents' file. May be repeated.")] = None,
    json: Annotated[Path | None, typer.Option(help="Write the result here.")] = None,
    junit: Annotated[Path | None, typer.Option(help="Write JUnit XML here.")] = None,
    compare: Annotated[Path | None, typer.Option(help="An earlier result from --json.")] = None,
    lifespan: Annotated[bool, typer.Option(help="Open the app's lifespan, for tools that need ctx.deps.")] = False,
) -> None:
    """Run cases with no side effect, and score them. Exits with 1 if any fails."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from ..evals import Report, evaluate, formats, load_cases

    loaded, earlier = load_cases(cases), Report.load(compare) if compare else None
    for path in filter(None, (json, junit)):
        if not path.parent.is_dir():
            raise ConfigurationError(f"{path}: there is no such folder.")
    service, *others = app_of(module := load_module(file), file).services
    if others:
        raise ConfigurationError(f"{file} mounts several Treadle apps. Give a file that has one.")
    options: dict[str, Any] = {"judge": judge, "repeat": repeat, "concurrency": concurrency, "timeout": timeout}
    options["scorers"] = [_function(module, name) for name in scorer or ()]

    async def run() -> Report:
        columns, errors = (*Progress.get_default_columns(), MofNCompleteColumn()), Console(stderr=True)
        async with service.open_deps() if lifespan else nullcontext() as deps:
            with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as progress:
                bar = progress.add_task("Evaluating", total=len(loaded) * repeat)
                app: Any = service.app
                return await evaluate(app, loaded, deps=deps, on_attempt=lambda *_: progress.advance(bar), **options)

    report = asyncio.run(run())
    for target, content in (json, report.model_dump_json(indent=2).encode()), (junit, formats.junit(report)):
        if target:
            with naming_failures(target), whole_or_absent(target) as out:
                out.write(content)
    console = Console(highlight=False)
    console.width = console.width if console.is_terminal else 200
    console.print(formats.table(report, earlier))
    console.print(f"\n{formats.summary(report, earlier)}")
    if not report.passed:
        raise typer.Exit(1)


def _function(module: ModuleType, name: str) -> Any:
    if not callable(function := getattr(module, name, None)):
        raise ConfigurationError(f"--scorer: the agents' file has no function {name!r}.")
    return function
