"""The `treadle` command."""

import sys

import typer

from ..core.errors import TreadleError
from ..settings import share_env_file
from .backup import backup, restore
from .chat import chat
from .check import check
from .data import export, import_, migrate
from .eval import eval_
from .project import init
from .serve import serve
from .tenants import move_to_tenant

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(init)
app.command()(check)
app.command()(serve)
app.command()(chat)
app.command("eval")(eval_)
app.command()(export)
app.command("import")(import_)
app.command()(backup)
app.command()(restore)
app.command()(migrate)
app.command()(move_to_tenant)


@app.callback()
def _load_environment() -> None:
    """A self-hosted agent service."""
    share_env_file()  # ahead of the agents' file, which may read the environment as it loads


def main() -> None:
    try:
        app()
    except TreadleError as error:
        sys.exit(f"treadle: {error.detail}")
