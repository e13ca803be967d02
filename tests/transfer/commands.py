"""The `treadle` command, in this process."""

from typer.testing import CliRunner

from treadle import TreadleError
from treadle.cli import app


def treadle(*arguments, **settings):
    """What it prints, with its refusal if there is one."""
    environment = {f"TREADLE_{name.upper()}": str(value) for name, value in settings.items()}
    result = CliRunner().invoke(app, list(map(str, arguments)), env=environment)
    if isinstance(result.exception, TreadleError):
        return f"{result.output}Refused: {result.exception.detail}"
    if result.exception and not isinstance(result.exception, SystemExit):
        raise result.exception
    return result.output
