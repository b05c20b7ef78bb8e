"""The program and its commands."""

from typing import Annotated

import typer

import streammetrics
from streammetrics.cli.alerts import alerts, dashboard
from streammetrics.cli.command import Command
from streammetrics.cli.drift import drift
from streammetrics.cli.eval import evaluate
from streammetrics.cli.follow import follow
from streammetrics.cli.serve import serve
from streammetrics.cli.shards import merge, show

app = typer.Typer(
    help="Classification metrics from prediction logs and shards.",
    epilog="Exit codes: 0 success, 1 bad input, 2 bad usage, 3 a missed --require.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("eval", cls=Command)(evaluate)
for command in (merge, show, drift, follow, serve, alerts, dashboard):
    app.command(cls=Command)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(streammetrics.__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass
