"""The `eval` command."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from streammetrics.cli import options
from streammetrics.cli.files import check_outputs
from streammetrics.cli.options import flag, valued
from streammetrics.cli.presenting import present, reading_status, warn
from streammetrics.evaluation import prepared
from streammetrics.report.results import Results
from streammetrics.tables import saving
from streammetrics.tables.paths import expand, table_files


def evaluate(
    paths: Annotated[
        list[str],
        Argument(
            metavar="FILE...",
            help="CSV, TSV, JSON Lines or Parquet; globs, folders or URLs; - for stdin.",
        ),
    ],
    label: options.Label = None,
    score: options.Score = None,
    class_scores: options.ClassScores = None,
    pos_label: options.PosLabel = None,
    ignore_label: options.IgnoreLabel = None,
    positives: Annotated[str | None, valued("COL", "The positives among grouped rows.")] = None,
    total: Annotated[str | None, valued("COL", "The number of rows in each group.")] = None,
    weight: options.Weight = None,
    frequency_weights: Annotated[
        bool, flag("--frequency-weights", "Weights are repeat counts.")
    ] = False,
    labels: Annotated[
        list[str] | None, valued("FILE", "A second table, with --label and --id.")
    ] = None,
    id: options.Id = None,
    default_label: options.DefaultLabel = None,
    by: options.By = None,
    bands: options.Bands = None,
    max_segments: options.MaxSegments = 1000,
    time: Annotated[str | None, valued("COL", "Also report each period of this column.")] = None,
    every: Annotated[
        str | None, valued("LENGTH", "The period: 15m, 6h, 1d (default), 1w, 1mo.")
    ] = None,
    time_format: options.TimeFormat = None,
    cluster: Annotated[
        str | None, valued("COL", "Rows that share this are not independent.")
    ] = None,
    metric: options.Metric = None,
    threshold: options.Threshold = None,
    best: options.Best = None,
    min_precision: options.MinPrecision = None,
    min_recall: options.MinRecall = None,
    require: options.Require = None,
    min_rows: options.MinRows = 0,
    from_logits: options.FromLogits = False,
    lower_is_better: options.LowerIsBetter = False,
    exact: options.Exact = False,
    resolution: Annotated[int | None, valued("N", "Only bin, with N bins per doubling.")] = None,
    skip_invalid: options.SkipInvalid = False,
    no_header: options.NoHeader = False,
    quotes: options.Quotes = None,
    encoding: options.Encoding = "utf-8",
    decimal: options.Decimal = None,
    as_json: options.Json = False,
    save: Annotated[Path | None, valued("SHARD", "Write the counts, for merge and show.")] = None,
    report: options.Report = None,
) -> None:
    """Evaluate files of predictions."""
    request, query = prepared(options.as_keywords(locals()), warn)
    from streammetrics.tables.evaluating import count_source

    sources = [given for given in (paths, labels) if given] if save or report else []
    files = [file.path for given in sources for file in table_files(given)[0]]
    check_outputs([save, report], files)
    with reading_status() as progress:
        counts = count_source(request, paths, labels, progress)
    shards = {save: saving.to_bytes(counts)} if save else {}
    raise typer.Exit(present(Results(counts, query), expand(paths), as_json, report, shards))
