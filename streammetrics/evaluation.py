"""Evaluate a table from Python."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from datetime import timedelta
from typing import Literal, ParamSpec, Self, cast

from streammetrics.accumulators.mergeable import Mergeable
from streammetrics.accumulators.stored import Stored
from streammetrics.analysis.breakdown import breakdowns
from streammetrics.analysis.findings import finite
from streammetrics.analysis.query import Query
from streammetrics.analysis.results import Results
from streammetrics.inputs.arrays import Foreign
from streammetrics.inputs.tasks import Binary, Multilabel
from streammetrics.inputs.thresholds import Threshold, by_column
from streammetrics.readouts import naming
from streammetrics.report import sentences, text
from streammetrics.report.markdown import markdown
from streammetrics.report.page import render
from streammetrics.runtime.aliases import Json, PathLike
from streammetrics.runtime.caching import cached
from streammetrics.runtime.extras import needs_extra
from streammetrics.runtime.warn import warn_caller
from streammetrics.shards import files
from streammetrics.shards.container import Arrays
from streammetrics.tables import saving
from streammetrics.tables.config import OUTPUTS, read_config
from streammetrics.tables.counts import Counts
from streammetrics.tables.finishing import as_asked
from streammetrics.tables.options import Bands, Names, naming_keywords
from streammetrics.tables.plan import Plan
from streammetrics.tables.predicted import as_labels_spell

_Keywords = ParamSpec("_Keywords")
_Classes = Names | Mapping[Hashable, Hashable]


class Evaluation(Stored, stored_as=saving.ANNEX):
    """What `evaluate` found. `save` writes a shard for `load`, and for `merge` and `show`.

    >>> import pandas
    >>> rows = pandas.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.4, 0.35, 0.8]})
    >>> found = evaluate(rows, label="y", score="p", require="roc_auc>=0.9")
    >>> found.to_dict()["count"], found.missed
    (4, ['missed roc_auc>=0.9: it is 0.75'])
    >>> found.to_frame()["roc_auc"].tolist(), found.metrics().confusion(0.3).recall
    ([0.75], 1.0)
    >>> found.write_report("report.html", title="Churn")
    >>> found.to_markdown().splitlines()[0]
    '**FAILED: 1 of 1 requirement missed.**'
    """

    _own_attributes = ("_counts", "_query", "_results")

    def __init__(self, counts: Counts, query: Query) -> None:
        """Use `evaluate` or `load`, which supply the `counts` and the `query` (the options)."""
        self._counts, self._query = counts, query

    @cached
    def _results(self) -> Results:
        return Results(breakdowns(self._counts), self._query)

    def to_dict(self) -> Json:
        """Return what ``eval --json`` prints. An undefined value is None."""
        return self._results.to_json()

    def to_frame(self, library: Literal["pandas", "polars", "pyarrow"] = "pandas") -> Foreign:
        """Return a row per model, segment and period, as a frame of `library`.

        `segment` and `period` are null in a row that covers them all. The ends of an interval are
        columns such as ``roc_auc.low``.
        """
        from streammetrics.report.frames import as_table

        if library not in ("pandas", "polars", "pyarrow"):
            raise ValueError(f"library must be 'pandas', 'polars' or 'pyarrow'; got {library!r}")
        table = as_table(self._results)
        if library == "polars":
            import polars

            return polars.from_arrow(table)
        return table.to_pandas() if library == "pandas" else table

    def write_report(self, path: PathLike, *, title: str = "Model evaluation") -> None:
        """Write the report, one HTML file that works offline. It needs the extra `report`.

        Args:
            path: A path or an fsspec URL.
            title: The heading.
        """
        files.write_atomically(path, render(self._results, title).encode())

    def to_markdown(self) -> str:
        """Return the verdict and the main tables, as for a pull request. Names stay text."""
        return markdown(self._results)

    @property
    def missed(self) -> list[str]:
        """A line for each place where a condition of `require` is not met. Empty means a pass."""
        return list(sentences.misses_in(self._results.requirements))

    def metrics(self, model: str | None = None) -> Mergeable:
        """Return a copy of a model's accumulator or, with `by`, its `Segments`.

        Args:
            model: Its name, which is needed if there are several.
        """
        models = list(self._counts.models)
        if model not in models and (model is not None or len(models) > 1):
            raise ValueError(f"name one of the models {models}; got {model!r}")
        state, spellings = self._counts.main(model or models[0]), self._counts.spellings
        return state.copy() if spellings is None else as_labels_spell(state, spellings)

    def __repr__(self) -> str:
        said, models, looks = sentences.answer(self._results)
        return "\n".join([*said, *self.missed, *models, *looks, *text.notes(self._results.found)])

    def _to_shard(self) -> tuple[Json, Arrays]:
        header, arrays = saving.annex_of(self._counts)
        own = {"type": saving.ANNEX, "options": finite(dataclasses.asdict(self._query))}
        return {"object": own} | header, arrays

    @classmethod
    def _from_shard(cls, header: Json, arrays: Arrays, from_file: bool) -> Self:
        return cls(saving.from_annex(header, arrays), Query.of(header["object"].get("options", {})))


def _with_config(function: Callable[_Keywords, Evaluation]) -> Callable[_Keywords, Evaluation]:
    """Only out here does it show which keywords were given, and so win over the file's."""

    @functools.wraps(function)
    def configured(*source: _Keywords.args, **given: _Keywords.kwargs) -> Evaluation:
        path = cast(PathLike | None, given.get("config"))
        stored = {} if path is None else read_config(path, keywords())
        for name in stored.keys() - OUTPUTS.keys():
            given.setdefault(name, stored[name])
        return function(*source, **given)

    return configured


@_with_config
def evaluate(
    source: object,
    *,
    label: Names = None,
    score: Names | Mapping[str, Hashable] = None,
    class_scores: _Classes | Mapping[str, _Classes] | Sequence[_Classes] = None,
    predicted: Names | Mapping[str, Hashable] = None,
    pos_label: Names = None,
    ignore_label: Names = None,
    positives: Hashable = None,
    total: Hashable = None,
    weight: Hashable = None,
    frequency_weights: bool = False,
    labels: object = None,
    id: Names = None,
    default_label: Hashable = None,
    by: Names = None,
    bands: Bands | None = None,
    slices: Names = None,
    max_segments: int = 1000,
    time: Hashable = None,
    every: str | None = None,
    time_format: str | None = None,
    timezone: str | None = None,
    delay: str | timedelta | None = None,
    cluster: Hashable = None,
    metric: str | Sequence[str] = (),
    threshold: Threshold | Mapping[str, Threshold] = None,
    best: str | None = None,
    min_precision: float | None = None,
    min_recall: float | None = None,
    require: str | Sequence[str] = (),
    min_rows: int = 0,
    from_logits: bool = False,
    lower_is_better: bool = False,
    exact: bool = False,
    resolution: int | None = None,
    skip_invalid: bool = False,
    no_header: bool = False,
    quotes: bool | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    config: PathLike | None = None,
) -> Evaluation:
    """Evaluate a table of predictions in one pass. It needs the extra `tables`.

    The keywords are the options of ``streammetrics eval``. A column's name may lead into it, as
    ``output.score`` and ``probs[1]`` do. Bad input raises ValueError, naming its row and column.

    Args:
        source: Paths, globs, folders or URLs; a pandas, Polars, Dask or Spark frame; or any Arrow
            stream, such as a DuckDB query.
        label: The column of true labels; several for multilabel.
        score: Binary scores, a column per model, or ``{model: column}``. Each later model is
            compared with the first.
        class_scores: A column per class, ``{class: column}``, or one column of lists. For
            several models, ``{model: [columns]}``.
        predicted: Predicted classes in place of scores, a column per model.
        pos_label: The positive label or labels, where labels are not 0/1, true/false or yes/no.
        ignore_label: Labels whose rows are left out.
        positives: With `total`, in place of `label`, for rows that are grouped by score.
        total: The number of rows in each such group.
        weight: The column of weights.
        frequency_weights: Declares them to be repeat counts, each worth as many rows.
        labels: A second table, which holds `label`.
        id: The columns that join the two; ``"a=b"`` where their names differ. Without it, the
            two are paired by position.
        default_label: The label of predictions that the second table lacks.
        by: Columns to segment by, with a segment for each combination.
        bands: Cuts for numeric ones, as in ``{"age": [18, 30, 65]}``.
        slices: Columns to search, each on its own, for where a model is weak, worse or fallen.
        max_segments: The most segments that there may be.
        time: A column of times, to split into periods.
        every: Their length, such as "6h", "1d" (the default), "1w" or "1mo".
        time_format: As for `strptime`, where the times are ambiguous.
        timezone: Such as "Europe/Berlin": that of periods, and of times that have none.
        delay: How long labels take, such as "30d". Rows that near to the newest are left out.
        cluster: A column, such as the user, whose rows are not independent.
        metric: Named read-outs to add, each with its interval.
        threshold: Where rates are read: a number, or a target such as "top=20%" or "fpr=0.01".
            A dict gives each model its own or, for multilabel, each label.
        best: A rate, such as "f1", whose best threshold to find.
        min_precision: A floor for that search.
        min_recall: Another.
        require: Conditions such as ``"difference.roc_auc.low>0"``; see `Evaluation.missed`.
        min_rows: The size from which a segment or period must meet them, and enters gaps.
        from_logits: The scores are logits.
        lower_is_better: Low scores mean positive.
        exact: Keeps every distinct score, in memory that grows.
        resolution: Only bins, on ``Bins.auto(resolution)``.
        skip_invalid: Counts bad rows and leaves them out.
        no_header: Text files have no header, and columns go by number, from 1.
        quotes: False if quote marks are ordinary text; True if they always open a cell.
        encoding: That of text files.
        decimal: Their decimal mark, where it is in doubt.
        config: A TOML file of these keywords. Those that are given here win.

    >>> import pandas
    >>> rows = pandas.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.4, 0.35, 0.8], "g": list("abab")})
    >>> evaluate(rows, label="y", score="p", by="g").to_frame()[["segment", "count", "roc_auc"]][1:]
      segment  count  roc_auc
    1       a      2      1.0
    2       b      2      1.0
    """
    options = dict(locals())
    with naming_keywords(options):
        plan, query = prepared(options, lambda said: warn_caller(said, UserWarning))
        return Evaluation(counted(plan, query, source, labels), query)


def keywords() -> Json:
    """Those that a config file may have, with their defaults."""
    parameters = inspect.signature(evaluate).parameters
    return {
        name: each.default for name, each in parameters.items() if name not in ("source", "config")
    }


def prepared(options: Json, warn: Callable[[str], object]) -> tuple[Plan, Query]:
    """Check the options of `evaluate` or `eval` against each other, before any long read."""
    plan, query = Plan.of(options), Query.of(options)
    if not plan.labelled:
        raise ValueError("give --label, or --positives and --total")
    scopes = {
        "difference": len(plan.models) > 1,
        "segment": plan.by,
        "period": plan.time,
        "join": plan.ids,
    }
    # Whether one column of labels is a list, and so multilabel, only its rows will tell.
    names = plan.label if len(plan.label) > 1 else plan.classes
    blank = plan.blank("", len(names or "ab"), not plan.classes and _needs_labels(query))
    checked = query if names else query.of_any_class()
    blank = as_asked(plan.settled(()), blank, 0, {})
    for warning in checked.check(blank, plan.models, [s for s, given in scopes.items() if given]):
        warn(warning)
    own = {model: query.threshold_of(model, plan.models) for model in plan.models}
    by_label = {model: each for model, each in own.items() if isinstance(each, list | dict)}
    if len(plan.label) > 1 or not plan.per_class:  # Else only the rows show the labels.
        for each in by_label.values():
            by_column(each, Multilabel(tuple(plan.label)) if plan.per_class else Binary())
    declared = {model: query.declared(each, plan.from_logits) for model, each in own.items()}
    given = query.threshold is not None
    return dataclasses.replace(
        plan, thresholds=declared, label_thresholds=by_label, has_threshold=given
    ), query


def _needs_labels(query: Query) -> bool:
    """Whether it asks for what only multilabel metrics have."""
    return query.threshold is not None or any(map(naming.is_of_rows, query.asked))


def counted(
    plan: Plan,
    query: Query,
    source: object,
    labels: object,
    progress: Callable[[str, int], object] | None = None,
) -> Counts:
    """Dask and Spark count each partition where it lies."""
    with needs_extra("tables"):
        from streammetrics.tables import evaluating

    def count(plan: Plan) -> Counts | None:
        engine = type(source).__module__.partition(".")[0]
        if engine == "pyspark":
            from streammetrics.integrations.spark import count_frame
        elif engine in ("dask", "dask_expr"):
            from streammetrics.integrations.dask import count_frame
        else:
            return evaluating.count_source(source, labels, progress, plan)
        if labels is not None:
            raise ValueError(
                "join the labels in the engine that holds the predictions, and pass the result"
            )
        return count_frame(
            source, plan.everything, functools.partial(evaluating.count_partition, plan)
        )

    counts = evaluating.counted(plan, count)
    own = {model: query.threshold_of(model, plan.models) for model in plan.models}
    counts.targets = {model: each for model, each in own.items() if isinstance(each, str)}
    return counts
