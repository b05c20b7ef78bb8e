"""The `drift` command."""

import dataclasses
import json
from functools import partial
from typing import Annotated

import typer
from typer import Argument

from streammetrics.accumulators.mergeable import settings_of
from streammetrics.analysis.breakdown import Breakdown
from streammetrics.analysis.drift import FIGURES, of_tables
from streammetrics.analysis.findings import Findings, finite
from streammetrics.analysis.requirements import Requirement
from streammetrics.binning.bins import Bins
from streammetrics.cli import options
from streammetrics.cli.options import valued
from streammetrics.cli.presenting import exit_code, print_findings, reading_status
from streammetrics.cli.shards import merged
from streammetrics.report import sentences, text
from streammetrics.runtime.aliases import Json
from streammetrics.tables.counts import Counts
from streammetrics.tables.formats.paths import STDIN, File, expand, table_files
from streammetrics.tables.periods import Period
from streammetrics.tables.plan import Plan

_SHOWN = ("reference_count", "count", "psi", "ks", "jensen_shannon", "p_value", "verdict")
_ESTIMATES = ("estimate.roc_auc", "estimate.precision", "estimate.recall")
_SIDE = "A table, a shard, or a glob or folder of either."
_OF_LABELS = dict.fromkeys(("label", "pos_label", "ignore_label"))
_OF_TIME = dict.fromkeys(("time", "every", "time_format", "timezone"))


def drift(
    reference: Annotated[str, Argument(metavar="REFERENCE", help=_SIDE)],
    current: Annotated[str, Argument(metavar="CURRENT", help=_SIDE)],
    score: options.Score = None,
    class_scores: options.ClassScores = None,
    label: Annotated[
        list[str] | None, valued("COL", "The reference's labels, to estimate quality from.")
    ] = None,
    pos_label: options.PosLabel = None,
    ignore_label: options.IgnoreLabel = None,
    weight: options.Weight = None,
    by: options.By = None,
    bands: options.Bands = None,
    max_segments: options.MaxSegments = 1000,
    time: Annotated[str | None, valued("COL", "Also compare each period of CURRENT.")] = None,
    every: options.Every = None,
    time_format: options.TimeFormat = None,
    timezone: options.Timezone = None,
    require: Annotated[
        list[str] | None, valued("TEST", "Exit with 3 unless, say, 'segments.psi<0.2'.")
    ] = None,
    min_rows: options.MinRows = 0,
    exact: options.Exact = False,
    skip_invalid: options.SkipInvalid = False,
    no_header: options.NoHeader = False,
    quotes: options.Quotes = None,
    encoding: options.Encoding = "utf-8",
    decimal: options.Decimal = None,
    as_json: options.Json = False,
) -> None:
    """Compare the scores of two tables or shards. It needs no labels."""
    given = options.as_keywords(locals())
    tests = list(map(Requirement.parse, require or ()))
    for test in tests:
        if test.model or test.of or test.end is not None or test.name not in (*FIGURES, "count"):
            raise ValueError(f"--require {test}: drift knows {', '.join(FIGURES)} and count")
    if len(given["score"]) > 1 or len(class_scores or ()) > 1:
        raise ValueError("drift takes one --score column, or one --class-scores")
    if reference == current == STDIN:
        raise ValueError("only one side can be standard input")
    shards = {side: merged(expand([side])) for side in (reference, current) if _is_shard(side)}
    if shards.keys() == {reference, current} and (by or bands or weight or class_scores):
        raise ValueError(
            "--by, --bands, --weight and --class-scores apply to tables, and both sides are shards"
        )
    if time and current in shards:
        raise ValueError(
            "--time applies to a table; a shard has the periods that it was saved with"
        )
    sides = [
        shards.get(side) or _counted(side, given | unused, shards)
        for side, unused in ((reference, _OF_TIME), (current, _OF_LABELS))
    ]
    before, after = (Breakdown.of_counts(each, _model(each, given["score"])) for each in sides)
    if every and current in shards:
        after.join_periods(Period.of(every, after.period and after.period.timezone))
    found = of_tables(before, after)
    for scope in {test.scope for test in tests if test.scope and f"{test.scope}s" not in found}:
        needed = "segments on both sides; give --by" if scope == "segment" else "--time"
        raise ValueError(f"a --require on {scope}s needs {needed}")
    judged = [test.judged({"": found}, (), min_rows) for test in tests]
    if as_json:
        print(json.dumps(finite(found | ({"requirements": judged} if judged else {})), indent=2))
    else:
        answer = sentences.answer_on_drift(found, judged)
        print_findings(answer, judged, text.notes({"": found}), _tables(found))
    raise typer.Exit(exit_code(judged))


def _is_shard(side: str) -> bool:
    """A pipe is a table, and looking into it would use up its start."""
    first = File(side) if side == STDIN else table_files([side])[0][0]
    if first.path.endswith((".npz", ".lock")) or not first.is_regular:
        return first.is_regular
    with first.open() as file:
        start = file.read(40)
    return start.startswith(b"PK") and start.endswith(b"header.npy")


def _counted(side: str, given: Json, shards: dict[str, Counts]) -> Counts:
    """A table is counted on the bins of the shard that it is compared with."""
    from streammetrics.tables.evaluating import count_source, counted

    plan = Plan.of(given)
    for counts in shards.values():
        settings = settings_of(counts.main())
        if settings.task.exclusive and settings.task.from_logits:
            raise ValueError(
                "that shard holds probabilities made from logits; compare it with a shard that "
                "eval --from-logits --save wrote"
            )
        if settings.bins_chosen:
            plan = dataclasses.replace(plan, bins=Bins(settings.edges))
    with reading_status() as progress:
        return counted(plan, partial(count_source, side, None, progress))


def _model(counts: Counts, scores: list[str]) -> str:
    models = list(counts.models)
    if len(models) > 1 and not {*scores} & {*models}:
        raise ValueError(f"a shard holds the models {', '.join(models)}; name one with --score")
    return scores[0] if len(models) > 1 else models[0]


def _tables(found: Findings) -> list[text.Table]:
    shown = (*_SHOWN, *_ESTIMATES)
    parts = filter(found.get, ("classes", "segments", "periods"))
    overall = text.listing("Score drift", "", [("All rows", found)], shown)
    return [overall, *(text.by_part(key.title(), key, found, shown) for key in parts)]
