"""The commands that read shards: `merge` and `show`."""

import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from streammetrics.accumulators.mergeable import Mergeable
from streammetrics.accumulators.segments import Segments
from streammetrics.cli import options
from streammetrics.cli.files import check_outputs
from streammetrics.cli.presenting import present, warn
from streammetrics.monitor.window import Window
from streammetrics.report.query import Query
from streammetrics.report.results import Results
from streammetrics.shards.files import write_atomically
from streammetrics.snapshots.reader import load_folder
from streammetrics.snapshots.snapshot_file import is_snapshot
from streammetrics.tables import saving
from streammetrics.tables.counts import PERIODS, SEGMENTS, TOTAL, Counts
from streammetrics.tables.paths import STDIN, check_distinct, expand, is_folder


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
    shards: options.Shards,
    metric: options.Metric = None,
    threshold: options.Threshold = None,
    best: options.Best = None,
    min_precision: options.MinPrecision = None,
    min_recall: options.MinRecall = None,
    require: options.Require = None,
    min_rows: options.MinRows = 0,
    as_json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Show the metrics of shards, added up. Windows are shown as of their newest row."""
    query, paths = Query.of(options.as_keywords(locals())), expand(shards)
    counts = merged(paths, report)
    state = counts.main()
    windowed = isinstance(state.overflow if isinstance(state, Segments) else state, Window)
    scopes = {
        "difference": len(counts.models) > 1,
        "segment": SEGMENTS in counts.cuts,
        "join": bool(counts.join),
        "period": PERIODS in counts.cuts or windowed,
    }
    given = [scope for scope, had in scopes.items() if had]
    for warning in query.check(state, counts.models, given):
        warn(warning)
    raise typer.Exit(present(Results(counts, query), paths, as_json, report))


def merged(paths: list[str], output: Path | None = None) -> Counts:
    inside = {p: sorted(map(str, Path(p).glob("[!.]*.npz"))) for p in paths if os.path.isdir(p)}
    every_file = [*(file for files in inside.values() for file in files), *paths]
    check_distinct(every_file)  # A file may also come up again through its folder.
    check_outputs([output], every_file)
    total: Counts | None = None
    declared: set[float] = set()
    for path in (shard for given in paths for shard in _shards_at(given, inside.get(given, []))):
        counts = _read(path)
        declared.update(counts.main().thresholds)
        try:
            total = counts if total is None else total + counts
        except ValueError as error:
            raise ValueError(f"{paths[0]} and {path}: {error}") from None
    assert total is not None
    if lost := sorted(declared - set(total.main().thresholds)):
        warn(f"not all shards have the threshold(s) {lost}")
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
