"""The `drift` command."""

import dataclasses
import json
from typing import Annotated

import typer
from typer import Argument

from streammetrics.accumulators.mergeable import settings_of
from streammetrics.binning.bins import Bins
from streammetrics.cli import options
from streammetrics.cli.options import valued
from streammetrics.cli.presenting import exit_code, print_tables, reading_status
from streammetrics.cli.shards import merged
from streammetrics.report import tables
from streammetrics.report.distances import FIGURES
from streammetrics.report.drifts import drift_between
from streammetrics.report.findings import Findings, finite
from streammetrics.report.gate import Requirement
from streammetrics.report.results import parts_of
from streammetrics.runtime.aliases import Json
from streammetrics.tables.counts import Counts
from streammetrics.tables.paths import STDIN, File, expand, table_files
from streammetrics.tables.request import Request

_SHOWN = ("reference_count", "count", "psi", "ks", "jensen_shannon", "p_value", "verdict")
_SIDE = "A table, a shard, or a glob or folder of either."


def drift(
    reference: Annotated[str, Argument(metavar="REFERENCE", help=_SIDE)],
    current: Annotated[str, Argument(metavar="CURRENT", help=_SIDE)],
    score: options.Score = None,
    class_scores: options.ClassScores = None,
    weight: options.Weight = None,
    by: options.By = None,
    bands: options.Bands = None,
    max_segments: options.MaxSegments = 1000,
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
        if (
            test.model
            or test.end
            or test.scope not in (None, "segment")
            or test.name not in (*FIGURES, "count")
        ):
            raise ValueError(f"--require {test}: drift knows {', '.join(FIGURES)} and count")
    if len(given["score"]) > 1:
        raise ValueError("drift takes one --score column")
    if reference == current == STDIN:
        raise ValueError("only one side can be standard input")
    shards = {side: merged(expand([side])) for side in (reference, current) if _is_shard(side)}
    if shards.keys() == {reference, current} and (by or bands or weight or class_scores):
        raise ValueError(
            "--by, --bands, --weight and --class-scores apply to tables, and both sides are shards"
        )
    sides = [shards.get(side) or _counted(side, given, shards) for side in (reference, current)]
    found = drift_between(*(parts_of(counts, _model(counts, given["score"])) for counts in sides))
    if "segments" not in found and any(test.scope for test in tests):
        raise ValueError("a --require on segments needs segments on both sides; give --by")
    judged = [test.judged({"": found}, (), min_rows) for test in tests]
    if as_json:
        print(json.dumps(finite(found | ({"requirements": judged} if judged else {})), indent=2))
    else:
        print_tables(_tables(found), tables.notes({"": found}), [f"All rows: {found['verdict']}."])
    raise typer.Exit(exit_code(judged, announce=not as_json))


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
    from streammetrics.tables.evaluating import count_source

    request = Request.of(given)
    for counts in shards.values():
        settings = settings_of(counts.main())
        if settings.task.exclusive and settings.task.from_logits:
            raise ValueError(
                "that shard holds probabilities made from logits; compare it with a shard that "
                "eval --from-logits --save wrote"
            )
        if settings.bins_chosen:
            request = dataclasses.replace(request, bins=Bins(settings.edges))
    with reading_status() as progress:
        return count_source(request, side, None, progress)


def _model(counts: Counts, scores: list[str]) -> str:
    models = list(counts.models)
    if len(models) > 1 and not {*scores} & {*models}:
        raise ValueError(f"a shard holds the models {', '.join(models)}; name one with --score")
    return scores[0] if len(models) > 1 else models[0]


def _tables(found: Findings) -> list[tables.Table]:
    parts = [("Score drift", "", [{"name": "All rows"} | found])]
    parts += [
        (key.title(), first, found[key])
        for key, first in (("classes", "Class"), ("segments", "Segment"))
        if key in found
    ]
    return [
        tables.listing(title, first, [(row["name"], row) for row in rows], _SHOWN)
        for title, first, rows in parts
    ]
