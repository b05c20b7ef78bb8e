"""The commands that read shards: `merge` and `show`."""

import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from streammetrics.accumulators.mergeable import Mergeable
from streammetrics.accumulators.segments import Segments
from streammetrics.analysis.breakdown import breakdowns
from streammetrics.analysis.query import Query
from streammetrics.analysis.results import Results
from streammetrics.cli import options
from streammetrics.cli.files import check_outputs
from streammetrics.cli.presenting import present, warn
from streammetrics.shards.files import write_atomically
from streammetrics.snapshots.reader import load_folder
from streammetrics.snapshots.snapshot_file import is_snapshot
from streammetrics.tables import saving
from streammetrics.tables.counts import SEGMENTS, TOTAL, Counts
from streammetrics.tables.formats.paths import STDIN, check_distinct, expand, is_folder
from streammetrics.tables.periods import Period


def merge(
    shards: options.Shards,
    output: Annotated[Path, Option("--output", "-o", metavar="SHARD", help="The file to write.")],
) -> None:
    """Add shards up into one."""
    counts = merged(expand(shards), output)
    write_atomically(output, saving.to_bytes(counts))
    for note in counts.notes:
        warn(note)


def show(
    context: typer.Context,
    shards: options.Shards,
    metric: options.Metric = None,
    threshold: options.Thresholds = None,
    best: options.Best = None,
    min_precision: options.MinPrecision = None,
    min_recall: options.MinRecall = None,
    require: options.Require = None,
    min_rows: options.MinRows = 0,
    every: Annotated[
        str | None, options.valued("LENGTH", "Add the periods up into longer ones.")
    ] = None,
    as_json: options.Json = False,
    report: options.Report = None,
    markdown: options.Markdown = None,
    config: options.Config = None,
) -> None:
    """Show the metrics of shards, added up. Windows are shown as of their newest row."""
    given, paths = options.with_config(context), expand(shards)
    query, counts = Query.of(given), merged(paths, given["report"], given["markdown"])
    models = breakdowns(counts)
    first = next(iter(models.values()))
    scopes = {
        "difference": len(models) > 1,
        "segment": first.overflow,
        "join": counts.join,
        "period": first.period,
    }
    for warning in query.check(first.total.source, models, [s for s in scopes if scopes[s]]):
        warn(warning)
    for breakdown in models.values() if given["every"] else ():
        breakdown.join_periods(Period.of(given["every"], first.period and first.period.timezone))
    raise typer.Exit(present(Results(models, query), paths, given))


def merged(paths: list[str], *outputs: Path | None) -> Counts:
    inside = {p: sorted(map(str, Path(p).glob("[!.]*.npz"))) for p in paths if os.path.isdir(p)}
    every_file = [*(file for files in inside.values() for file in files), *paths]
    check_distinct(every_file)  # A file may also come up again through its folder.
    check_outputs(list(outputs), every_file)
    total: Counts | None = None
    for path in (shard for given in paths for shard in _shards_at(given, inside.get(given, []))):
        counts = _read(path)
        try:
            total = counts if total is None else total + counts
        except ValueError as error:
            raise ValueError(f"{paths[0]} and {path}: {error}") from None
    assert total is not None
    return total


def _shards_at(path: str, inside: list[str]) -> list[str]:
    """A folder of snapshots is read whole, since some of its files replace others."""
    whole = not inside or any(is_snapshot(Path(file).name) for file in inside)
    return [path] if whole else inside


def _read(path: str) -> Counts:
    if path == STDIN:
        raise ValueError("shards are read from files, not from standard input")
    if not is_folder(path):
        return saving.load(path)
    state: Mergeable = load_folder(path)
    return Counts({"": {SEGMENTS if isinstance(state, Segments) else TOTAL: state}})
