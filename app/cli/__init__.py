"""The `treadle` command."""

import sys

import typer
from dotenv import load_dotenv

from ..core.errors import TreadleError
from .chat import chat
from .data import export, import_, migrate
from .serve import serve

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(serve)
app.command()(chat)
app.command()(export)
app.command("import")(import_)
app.command()(migrate)


@app.callback()
def _load_environment() -> None:
    """A self-hosted agent service."""
    load_dotenv(".env", encoding="utf-8-sig")  # providers' keys and boto3's, as well as our own settings


def main() -> None:
    try:
        app()
    except TreadleError as error:
        sys.exit(f"treadle: {error.detail}")
