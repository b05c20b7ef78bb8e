"""The command line."""

import io
import sys

from streammetrics.cli.process import lean_process
from streammetrics.inputs.names import printable
from streammetrics.runtime.extras import needs_extra

BAD_INPUT, MISSED_REQUIREMENT = 1, 3  # Typer exits with 2 on bad usage.


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name must not fail a console that lacks it.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with lean_process(), needs_extra("cli"):
            from streammetrics.cli.commands import app

            app(prog_name="streammetrics")
    except (ValueError, OSError, ModuleNotFoundError) as error:
        named = isinstance(error, OSError) and error.filename and error.strerror
        message = f"{error.filename}: {error.strerror}" if named else str(error)  # type: ignore[union-attr]
        print(f"error: {printable(message)}", file=sys.stderr)
        sys.exit(BAD_INPUT)
