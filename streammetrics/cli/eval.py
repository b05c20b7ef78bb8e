"""The `eval` command."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from streammetrics.analysis.breakdown import breakdowns
from streammetrics.analysis.results import Results
from streammetrics.cli import options
from streammetrics.cli.files import check_outputs, ending_cleanly
from streammetrics.cli.options import flag, valued
from streammetrics.cli.presenting import present, reading_status, warn
from streammetrics.evaluation import counted, prepared
from streammetrics.tables import saving
from streammetrics.tables.formats.paths import expand, table_files
from streammetrics.tables.options import listed


def evaluate(
    context: typer.Context,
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
    predicted: Annotated[
        list[str] | None, valued("COL[,COL...]", "Predicted classes, one column per model.")
    ] = None,
    pos_label: options.PosLabel = None,
    ignore_label: options.IgnoreLabel = None,
    positives: Annotated[str | None, valued("COL", "The positives among grouped rows.")] = None,
    total: Annotated[str | None, valued("COL", "The number of rows in each group.")] = None,
    weight: options.Weight = None,
    frequency_weights: Annotated[
        bool, flag("--frequency-weights", "Weights are repeat counts.")
    ] = False,
    labels: Annotated[
        list[str] | None,
        valued("FILE", "A second table, which has --label: by --id, or by position."),
    ] = None,
    id: options.Id = None,
    default_label: options.DefaultLabel = None,
    by: options.By = None,
    bands: options.Bands = None,
    slices: Annotated[
        list[str] | None, valued("COL[,COL...]", "Search each of these for what is weak or worse.")
    ] = None,
    max_segments: options.MaxSegments = 1000,
    time: options.Time = None,
    every: options.Every = None,
    time_format: options.TimeFormat = None,
    timezone: options.Timezone = None,
    delay: Annotated[
        str | None, valued("LENGTH", "Leave out rows this near to the newest, as in 30d.")
    ] = None,
    cluster: Annotated[
        str | None, valued("COL", "Rows that share this are not independent.")
    ] = None,
    metric: options.Metric = None,
    threshold: options.Thresholds = None,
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
    markdown: options.Markdown = None,
    config: options.Config = None,
) -> None:
    """Evaluate files of predictions."""
    given = options.with_config(context)
    given["labels"] = labels = listed(given["labels"]) or None
    plan, query = prepared(given, warn)
    outputs = [given[name] for name in ("save", "report", "markdown")]
    sources = [each for each in (paths, labels) if each] if any(outputs) else []
    check_outputs(outputs, [file.path for each in sources for file in table_files(each)[0]])
    with ending_cleanly():
        with reading_status() as progress:
            counts = counted(plan, query, paths, labels, progress)
        shards = {given["save"]: saving.to_bytes(counts)} if given["save"] else {}
        raise typer.Exit(present(Results(breakdowns(counts), query), expand(paths), given, shards))
