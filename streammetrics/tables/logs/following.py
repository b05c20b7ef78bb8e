"""Logs, line by line, into the windows of each model that `follow` serves."""

import dataclasses
import math
import time
from collections.abc import Sequence

from streammetrics.snapshots.counters import totals_of
from streammetrics.snapshots.fleet import Fleet, Log
from streammetrics.tables.formats.reading import Dialect
from streammetrics.tables.logs.counting import LogCounter, Shape
from streammetrics.tables.logs.lines import LogLines
from streammetrics.tables.logs.pieces import Piece
from streammetrics.tables.logs.rows import wanted_of
from streammetrics.tables.logs.tailing import Tail
from streammetrics.tables.plan import Plan

_FILES_KEPT = 4096


class Follower:
    """One thread calls `run`, and any may call `reading`.

    Each model is counted apart, so that one whose scores are bad leaves the others whole.
    """

    def __init__(self, patterns: Sequence[str], plan: Plan, shape: Shape) -> None:
        plan = plan.settled(())  # The lines of a log need not have the same fields.
        self._wanted, self._dialect = (
            wanted_of(plan),
            Dialect(plan.encoding, plan.header, plan.quotes),
        )
        self._tail, self._files = Tail(patterns, self._dialect.codec), dict[int, LogLines]()
        self._span, self._backlogs = shape.span, dict[str, dict[str, int]]()
        self._counters = {
            model: LogCounter(dataclasses.replace(plan, models={model: columns}), shape)
            for model, columns in plan.models.items()
        }

    def reading(self, model: str) -> Fleet:
        tail, counter, backlog = self._tail, self._counters[model], self._backlogs.get(model)
        lately = [text for text, at in list(tail.losses.items()) if time.time() - at < self._span]
        shared = {text: text for text in (*tail.troubles, *lately)}
        found, is_first = counter.reading(), model == next(iter(self._counters))
        log = Log(counter.since if counter.since < math.inf else None, tail.read, tail.unread)
        problems = (shared if is_first else {}) | found.problems
        return dataclasses.replace(found, problems=problems, backlog=backlog, log=log)

    def run(self) -> None:
        for piece in self._tail.pieces():
            self.take(piece)

    def take(self, piece: Piece | None) -> None:
        """None says that all is read which was there."""
        if piece is None:
            for model, counter in self._counters.items():
                counter.catch_up()
                if model not in self._backlogs:
                    self._backlogs[model] = totals_of(counter.reading())
            return
        if piece.part not in self._files:
            earlier = list(self._files.items())[-_FILES_KEPT:]
            lines = LogLines(self._wanted, self._dialect, earlier[-1][1] if earlier else None)
            self._files = dict([*earlier, (piece.part, lines)])
        for block in self._files[piece.part].blocks(piece.text):
            for counter in self._counters.values():
                counter.take(block, piece)
