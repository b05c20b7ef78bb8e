"""Which lines of a log are predictions, which are labels, and which are bad."""

import math
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa
from pyarrow import compute

from streammetrics.inputs.labels import UNKNOWN
from streammetrics.runtime.aliases import Array, Bools, Floats, Ints, Json
from streammetrics.tables.formats.columns import Block, Wanted
from streammetrics.tables.parse.cells import MISSING, as_text
from streammetrics.tables.parse.keys import joined_ids
from streammetrics.tables.parse.parser import AmbiguousRowError, Fields, Notation, Parser
from streammetrics.tables.plan import Plan

_FAULTS_KEPT = 3
_MOST_AMBIGUOUS_ROWS = 200
# Until this many lines were good, a stray one may have set the kind of time, or the classes.
_LINES_TO_TRUST = 20


class Predictions(NamedTuple):
    lines: Ints  # Their places in the block.
    scores: Array  # NaN on a bad line.
    times: Floats
    weights: Floats | None
    keys: Array | None

    def take(self, chosen: Array | slice) -> "Predictions":
        return Predictions._make(None if each is None else each[chosen] for each in self)

    @property
    def keywords(self) -> Json:
        """For `update` or `predict`."""
        keyed = {} if self.keys is None else {"key": self.keys}
        return {"time": self.times, "sample_weight": self.weights} | keyed


class Rows(NamedTuple):
    """One block. All but `predictions` have an entry for each line."""

    predictions: Predictions | None
    labels: Ints  # UNKNOWN where there is none.
    ids: pa.Array | None


class LogRows:
    """`faults` says what was wrong with the latest bad lines."""

    def __init__(self, plan: Plan, tolerance: float) -> None:
        self._plan, self._tolerance, self._good = plan, tolerance, 0
        self.parser, self._notation = Parser(plan, one_label=True), Notation.of(plan)
        self._ids = [name for name, _ in plan.ids]
        self.by = list(plan.by)
        self._details = [*plan.scores, *self.by, *filter(None, (plan.weight, plan.time))]
        self.lines = self.bad_lines = 0
        self.faults: deque[str] = deque(maxlen=_FAULTS_KEPT)
        self.last_time = math.nan  # In the latest block, as it was written.
        self._faults: dict[int, str] = {}  # Of the block at hand, by row.

    def rows(self, block: Block, name: str = "") -> Rows:
        """`name` is that of the block's file, if there are several."""
        self._faults, self.last_time = dict(block.unreadable), math.nan
        bad, plan = np.zeros(block.length, bool), self._plan
        found = Rows(None, np.full(block.length, UNKNOWN), None)
        if block.length:
            ids = joined_ids([block.columns[name] for name in self._ids]) if self._ids else None
            known = bad.copy() if ids is None else np.asarray(ids.is_valid())
            labelled = _has_value(block, plan.label)
            # The word NaN is a model's output, unless the line is there to bring a late label.
            scored = _has_value(block, plan.scores, words=labelled & known)
            self._refuse(block, bad, ~scored & ~(labelled & known), f"has no {plan.scores[0]!r}")
            if ids is not None:
                self._refuse(
                    block, bad, scored & ~known, f"has no {', '.join(map(repr, self._ids))}"
                )
            found = Rows(self._predictions(block, scored, bad), found.labels, ids)
            if self.parser.width or not plan.per_class:
                lines, fields = self._parsed(block, labelled, plan.label, bad)
                found.labels[lines] = fields.get("label", UNKNOWN)
            else:
                self._refuse(
                    block, bad, labelled, "has a label, and no scores have shown the classes"
                )
        self.bad_lines += len(block.unreadable) + int(np.count_nonzero(bad))
        self.lines += len(block.unreadable) + block.length
        latest = sorted(self._faults)[-_FAULTS_KEPT:]
        self.faults.extend(f"{name}{', ' * bool(name)}{self._faults[row]}" for row in latest)
        return found

    def _refuse(self, block: Block, bad: Bools, which: Bools, problem: str) -> None:
        for row in map(block.row_number, np.flatnonzero(which)[-_FAULTS_KEPT:].tolist()):
            self._faults[row] = f"row {row} {problem}"
        bad |= which

    def _predictions(self, block: Block, scored: Bools, bad: Bools) -> Predictions | None:
        if self._good < _LINES_TO_TRUST and scored.any():
            self.parser, self._notation = (
                Parser(self._plan, one_label=True),
                Notation.of(self._plan),
            )
        self.parser.keys.clear()  # Or those of all time would pile up.
        lines, fields = self._parsed(block, scored, self._details, bad)
        if not len(lines):
            return None
        now, ahead = time.time(), np.zeros(len(bad), bool)
        times = np.broadcast_to(fields.get("time", now), len(lines))
        self.last_time = float(times[-1])
        ahead[lines] = times > now + self._tolerance
        self._refuse(block, bad, ahead & ~bad, "has a time that is ahead of the clock")
        invalid = ahead[lines] | fields.get("bad", False)
        self._good += int(np.count_nonzero(~invalid))
        (scores,) = (fields[f"score {model}"] for model in self._plan.models)
        keys = None
        if self.by:
            places, distinct = self.parser.segments(fields)
            keys = np.fromiter(distinct, object, len(distinct))[places]
        scores = np.ascontiguousarray(np.where(invalid, np.nan, scores.T).T)
        return Predictions(lines, scores, np.where(invalid, now, times), fields.get("weight"), keys)

    def _parsed(
        self, block: Block, which: Bools, names: Sequence[str], bad: Bools
    ) -> tuple[Ints, Fields]:
        """Parse some lines and mark the bad ones. Any that stop the parser are left out."""
        lines, attempts = np.flatnonzero(which), _MOST_AMBIGUOUS_ROWS
        while len(lines):
            try:
                fields, faults = self.parser.parse(_part(block, lines, names), self._notation)
            except ValueError as error:
                alone = attempts and isinstance(error, AmbiguousRowError)
                lost = cast(AmbiguousRowError, error).index if alone else slice(None)
                self._faults[block.row_number(int(np.max(lines[lost])))] = str(error)
                bad[lines[lost]], lines, attempts = True, np.delete(lines, lost), attempts - 1
            else:
                bad[lines] |= fields.get("bad", False)
                self._faults |= faults
                self._explain(block, lines[fields["bad"]] if faults else lines[:0], names)
                return lines, fields
        return lines, {}

    def _explain(self, block: Block, bad_lines: Ints, names: Sequence[str]) -> None:
        """The parser names the first bad line alone, and a monitor wants the latest."""
        for line in bad_lines[1:][-_FAULTS_KEPT:, None]:
            with suppress(ValueError):
                self._faults |= self.parser.parse(_part(block, line, names), self._notation)[1]


def wanted_of(plan: Plan) -> Wanted:
    details = filter(None, (plan.weight, plan.time))
    names = [*(name for name, _ in plan.ids), *plan.label, *plan.scores, *plan.by, *details]
    return plan.wanted(names)._replace(flags=())


def _part(block: Block, lines: Ints, names: Sequence[str]) -> Block:
    whole = len(lines) == block.length
    columns = {
        name: block.columns[name] if whole else block.columns[name].take(lines) for name in names
    }
    return Block(columns, lambda index: block.row_number(int(lines[index])), block.separator)


def _has_value(block: Block, names: Sequence[str], words: Bools | bool = True) -> Bools:
    """Whether any of these cells is filled. Where `words` holds, NA and its like are not."""
    found = np.zeros(block.length, bool)
    for column in map(block.columns.__getitem__, names):
        if pa.types.is_floating(column.type):
            found |= np.asarray(column.is_valid()) & ~(np.isnan(np.asarray(column)) & words)
            continue
        if pa.types.is_nested(column.type):
            found |= np.asarray(column.is_valid())
            continue
        text = as_text(column)
        filled = np.asarray(compute.not_equal(text, ""))
        if (filled & words).any():
            filled = filled & ~(
                np.asarray(compute.is_in(compute.ascii_lower(text), pa.array(MISSING))) & words
            )
        found |= filled
    return found
