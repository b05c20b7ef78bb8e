"""Options that several commands take."""

import csv
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from streammetrics.cli.presenting import warn
from streammetrics.evaluation import keywords
from streammetrics.runtime.aliases import Json as Options
from streammetrics.tables.config import read_config


def valued(metavar: str, help: str) -> object:
    return Option(metavar=metavar, help=help)


def flag(name: str, help: str) -> object:
    return Option(name, help=help)


Shards = Annotated[list[str], Argument(metavar="SHARD...", help="Shard files, globs or folders.")]

Label = Annotated[
    list[str] | None, valued("COL[,COL...]", "The true label; several for multilabel.")
]
Score = Annotated[
    list[str] | None, valued("COL[,COL...]", "Binary scores, one per model: p, a.b or 'probs[1]'.")
]
ClassScores = Annotated[
    list[str] | None,
    valued(
        "COL,COL...",
        "A column per class, CLASS=COL pairs, or a column of lists. "
        "For several models, give it for each, with NAME: in front.",
    ),
]
PosLabel = Annotated[
    list[str] | None, valued("V", "A positive label, in any letter case; all others are negative.")
]
IgnoreLabel = Annotated[list[str] | None, valued("V", "Leave out the rows with this label.")]
Weight = Annotated[str | None, valued("COL", "The rows' weights.")]
Id = Annotated[list[str] | None, valued("COL[,COL...]", "What ties a label to its prediction.")]
DefaultLabel = Annotated[str | None, valued("V", "The label of predictions that get none.")]
By = Annotated[list[str] | None, valued("COL[,COL...]", "Also report each combination of these.")]
Bands = Annotated[list[str] | None, valued("COL=N,N...", "Cut a number into bands, for --by.")]
MaxSegments = Annotated[int, valued("N", "The most segments that --by may give.")]
TimeFormat = Annotated[str | None, valued("FORMAT", "As for strptime: '%d/%m/%Y'.")]
Time = Annotated[str | None, valued("COL", "Also report each period of this column.")]
Every = Annotated[str | None, valued("LENGTH", "The period: 15m, 6h, 1d (default), 1w, 1mo.")]
Timezone = Annotated[
    str | None, valued("ZONE", "Of periods, and of times without one, as in Europe/Berlin.")
]
FromLogits = Annotated[bool, flag("--from-logits", "The scores are logits.")]
LowerIsBetter = Annotated[bool, flag("--lower-is-better", "Low scores mean positive.")]
Exact = Annotated[bool, flag("--exact", "Keep every distinct score; memory grows.")]
SkipInvalid = Annotated[bool, flag("--skip-invalid", "Count and leave out bad rows.")]
NoHeader = Annotated[bool, flag("--no-header", "Columns go by number, from 1.")]
Quotes = Annotated[
    bool | None,
    Option("--quotes/--no-quotes", help="Whether a quote mark opens a cell.", show_default=False),
]
Encoding = Annotated[str, valued("NAME", "The encoding of text files.")]
Decimal = Annotated[str | None, valued("MARK", "The decimal mark, . or , if in doubt.")]

Threshold = Annotated[float | None, valued("T", "Flag a row when its score is at least T.")]
Thresholds = Annotated[
    list[str] | None,
    valued(
        "[MODEL:]T",
        "Flag a score of at least T, or find T from top=20%, fpr=0.01 or precision=0.9.",
    ),
]
Best = Annotated[str | None, valued("RATE", "Find the threshold with the best RATE, such as f1.")]
MinPrecision = Annotated[
    float | None, valued("P", "Find the best recall at a precision of at least P.")
]
MinRecall = Annotated[
    float | None, valued("R", "Find the best precision at a recall of at least R.")
]
Json = Annotated[bool, flag("--json", "Print one JSON object in place of tables.")]
Report = Annotated[Path | None, valued("HTML", "Write a report that works offline.")]
Markdown = Annotated[Path | None, valued("FILE", "Append the verdict and tables as Markdown.")]
Config = Annotated[Path | None, valued("TOML", "Read options from a file. Those given here win.")]
Require = Annotated[
    list[str] | None, valued("TEST", "Exit with 3 unless, say, 'segments.roc_auc>=0.7'.")
]
MinRows = Annotated[
    int, valued("N", "Smaller segments and periods need not meet --require, nor enter gaps.")
]
Metric = Annotated[list[str] | None, valued("NAME", "Also give a read-out, such as fpr@tpr=0.95.")]

Reference = Annotated[list[str] | None, valued("[NAME=]SHARD", "Healthy rows to compare with.")]
LiveRequire = Annotated[
    list[str] | None, valued("TEST", "Raise an alarm unless, say, 'segments.roc_auc>=0.7'.")
]
Host = Annotated[str, valued("ADDRESS", "Where to listen. There is no login.")]
Port = Annotated[int, Option(min=0, max=65535, help="The port; 0 picks a free one.")]
Refresh = Annotated[int, Option(min=1, help="Seconds between updates of the page.")]

_FILES = ("save", "report", "markdown")
_WITH_COMMAS = ("label", "score", "predicted", "id", "by", "slices", "metric")


def listed(given: list[str] | None, option: str) -> list[str]:
    """Split on commas; a name that holds one goes in double quotes."""
    rows = (row for text in given or () for row in csv.reader([text], skipinitialspace=True))
    names = [name.strip() for row in rows for name in row]
    if "" in names or len(set(names)) < len(names):
        raise ValueError(f"{option} has an empty or repeated column name: {', '.join(names)}")
    return names


def as_keywords(given: Options) -> Options:
    """A command's arguments, as `evaluate` takes them."""
    return (
        given
        | {
            name: listed(given[name], f"--{name.replace('_', '-')}")
            for name in _WITH_COMMAS
            if name in given
        }
        | (
            {"class_scores": _class_scores(given["class_scores"])}
            if "class_scores" in given
            else {}
        )
    )


def _class_scores(given: list[str] | None) -> dict[str, list[str]] | None:
    """Each time that the option is given is one model."""
    models: dict[str, list[str]] = {}
    for number, text in enumerate(given or (), 1):
        several, (first, *others) = len(given or ()) > 1, listed([text], "--class-scores") or [""]
        name, colon, rest = first.partition(":")
        # Columns may have colons in their names too, but then all of them do.
        if colon and (first.count(":") > min(e.count(":") for e in others) if others else several):
            first = rest.strip()
        else:
            name = (first if not others else f"model {number}") * several
        if name in models:
            raise ValueError(f"--class-scores names the model {name!r} twice")
        models[name] = [first, *others]
    return models or None


def with_config(context: typer.Context) -> Options:
    """A command's arguments as keywords, with those of `--config` for the ones not given."""
    given = as_keywords(dict(context.params))
    if sum(":" not in each for each in given["threshold"] or ()) > 1:
        context.fail("--threshold is given twice; name each one's model, as in new:0.6")
    given["json"] = given.pop("as_json")
    stored = read_config(given["config"], keywords()) if given["config"] else {}
    for name, value in stored.items():
        source = context.get_parameter_source("as_json" if name == "json" else name)
        if source and source.name == "DEFAULT":
            given[name] = value
        elif name == "require" and value:
            warn(f"--require replaces the requirements of {given['config']}, which are not tested")
    return given | {name: given[name] and Path(given[name]) for name in given if name in _FILES}
