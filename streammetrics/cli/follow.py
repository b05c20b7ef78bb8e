"""The `follow` command."""

import dataclasses
import logging
import os
import threading
from contextlib import suppress
from functools import partial
from typing import Annotated

from typer import Argument

from streammetrics.analysis import live_gate
from streammetrics.analysis.query import Query
from streammetrics.cli import BAD_INPUT, options
from streammetrics.cli.options import valued
from streammetrics.cli.serve import references_of
from streammetrics.tables.finishing import as_asked
from streammetrics.tables.formats.paths import STDIN
from streammetrics.tables.periods import Period
from streammetrics.tables.plan import Plan

logger = logging.getLogger("streammetrics")

_PATIENCE = 2.0  # Seconds. Here a scrape should rather wait than miss the latest lines.


def follow(
    paths: Annotated[
        list[str],
        Argument(
            metavar="LOG...", help="JSON Lines or CSV: files, globs in quotes, or - for a pipe."
        ),
    ],
    score: options.Score = None,
    class_scores: options.ClassScores = None,
    label: Annotated[list[str] | None, valued("COL", "The true label, if any comes.")] = None,
    pos_label: options.PosLabel = None,
    ignore_label: options.IgnoreLabel = None,
    id: options.Id = None,
    default_label: options.DefaultLabel = None,
    capacity: Annotated[
        int, valued("N", "The most predictions that may wait for a label.")
    ] = 1_000_000,
    weight: options.Weight = None,
    by: options.By = None,
    bands: options.Bands = None,
    max_segments: options.MaxSegments = 1000,
    time: Annotated[str | None, valued("COL", "A prediction's time; else when it is read.")] = None,
    time_format: options.TimeFormat = None,
    timezone: Annotated[
        str | None, valued("ZONE", "Of times without one, as in Europe/Berlin.")
    ] = None,
    span: Annotated[str, valued("LENGTH", "The window: seconds, or as in 15m, 6h or 7d.")] = "1h",
    step: Annotated[str | None, valued("LENGTH", "Its steps; by default a sixtieth.")] = None,
    delay: Annotated[str, valued("LENGTH", "The time that labels take.")] = "0",
    metric: options.Metric = None,
    threshold: options.Threshold = None,
    reference: options.Reference = None,
    require: options.LiveRequire = None,
    min_rows: options.MinRows = 0,
    from_logits: options.FromLogits = False,
    lower_is_better: options.LowerIsBetter = False,
    no_header: options.NoHeader = False,
    quotes: options.Quotes = None,
    encoding: options.Encoding = "utf-8",
    decimal: Annotated[str, valued("MARK", "The decimal mark.")] = ".",
    host: options.Host = "127.0.0.1",
    port: options.Port = 9108,
    refresh: options.Refresh = 15,
) -> None:
    """Serve the live page and /metrics from a growing log of predictions and labels."""
    given = options.as_keywords(locals())
    from streammetrics.cli.serving import Site, listen
    from streammetrics.tables.logs.counting import Shape
    from streammetrics.tables.logs.following import Follower

    plan, query = Plan.of(given | {"labels": paths if id else None, "delay": None}), Query.of(given)
    seconds = _seconds(span, "--span")
    shape = Shape(
        seconds,
        seconds / 60 if step is None else _seconds(step, "--step"),
        _seconds(delay, "--delay"),
        capacity,
    )
    for wrong, message in [
        *(
            (os.path.isdir(p) or "://" in p, f"{p}: follow reads local files, or a pipe")
            for p in paths
        ),
        (len(paths) > 1 and STDIN in paths, "follow reads either a pipe or files"),
        (len(plan.label) > 1, "follow takes one --label"),
        (require and not label, "--require needs --label"),
        (
            not label and (id or pos_label or ignore_label),
            "--id and the options on labels need --label",
        ),
        (
            default_label is not None and plan.per_class and not plan.classes,
            "with --default-label, name the classes, as in --class-scores '0=p[0],1=p[1]'",
        ),
        (any(a != b for a, b in plan.ids), "in one log, --id has the same name on every line"),
        (
            default_label is not None and not shape.delay,
            "--default-label needs --delay, the time to wait for a label",
        ),
    ]:
        if wrong:
            raise ValueError(message)
    # A single model's series have no label `model`.
    names = {model if len(plan.models) > 1 else "": model for model in plan.models}
    if label:
        blank = plan.blank("", len(plan.classes or "ab"))
        blank = as_asked(plan.settled(()), blank, 0, {})
        own = query if plan.classes else query.of_any_class()
        dataclasses.replace(own, require=(), min_rows=0).check(blank, plan.models, ())
        live_gate.check(own, [blank], list(names), bool(plan.by))
    declared = dict.fromkeys(plan.models, query.declared(threshold, from_logits))
    follower = Follower(paths, dataclasses.replace(plan, thresholds=declared), shape)
    sources = {name: partial(follower.reading, model) for name, model in names.items()}
    references = references_of(reference or [], names)
    site = Site(sources, query, references, refresh, _PATIENCE, same_rows=len(names) > 1)

    def run() -> None:
        try:
            follower.run()
        except Exception:  # A server that went on would show figures that no longer move.
            logger.exception("cannot go on reading %s", ", ".join(paths))
            os._exit(BAD_INPUT)

    threading.Thread(target=run, name="streammetrics-follow", daemon=True).start()
    listen(site, host, port)


def _seconds(text: str, option: str) -> float:
    with suppress(ValueError):
        return float(text)
    with suppress(ValueError):
        if seconds := Period.of(text).seconds:
            return seconds
    raise ValueError(f"{option} takes seconds, or a number and s, m, h, d or w; got {text!r}")
