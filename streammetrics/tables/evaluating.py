"""Stream tables of predictions into accumulators."""

import dataclasses
import itertools
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import cast

import numpy as np
import pyarrow as pa

from streammetrics.accumulators.base import Metrics, quiet
from streammetrics.accumulators.binary import BinaryMetrics
from streammetrics.accumulators.comparing import compare
from streammetrics.accumulators.mergeable import holder_of
from streammetrics.accumulators.multiclass import MulticlassMetrics
from streammetrics.accumulators.multilabel import MultilabelMetrics
from streammetrics.accumulators.parts import Parts
from streammetrics.accumulators.segments import Segments
from streammetrics.aliases import Array, Bools, Json
from streammetrics.binning.bins import Bins
from streammetrics.inputs.arrays import if_any
from streammetrics.limits import MAX_WEIGHT
from streammetrics.readouts.calibration import NotProbabilitiesError
from streammetrics.readouts.catalog import BOUNDED
from streammetrics.stores.state import State
from streammetrics.stores.tally import Tally
from streammetrics.tables import cells
from streammetrics.tables.header import STDIN, Block
from streammetrics.tables.reading import read_blocks
from streammetrics.tables.times import Period, Times

_BUCKETS = 100
_MOST_PERIODS = 10_000

Model = Metrics | Segments[Metrics]


@dataclasses.dataclass
class Request:
    labels: list[str]
    scores: list[str]
    per_class: bool
    pos_label: str | None
    weight: str | None
    by: str | None
    max_segments: int
    time: str | None
    every: str | None
    time_format: str | None
    threshold: float | None
    exact: bool
    resolution: int | None
    from_logits: bool
    frequency_weights: bool
    skip_invalid: bool
    encoding: str
    decimal: str | None
    more_thresholds: list[float] = dataclasses.field(default_factory=list)

    def template(self) -> Metrics:
        default = [0.0 if self.from_logits else 0.5] * bool(self.more_thresholds)
        first = default if self.threshold is None else [self.threshold]
        settings: Json = {
            "exact": self.exact or None,
            "bins": None if self.resolution is None else Bins.auto(self.resolution),
            "thresholds": first + self.more_thresholds,
            "from_logits": self.from_logits,
            "frequency_weights": self.frequency_weights,
            "on_invalid": "skip",
        }
        if not self.per_class:
            return BinaryMetrics(**settings)
        if len(self.labels) > 1:
            return MultilabelMetrics(self.labels, **settings)
        return MulticlassMetrics(self.scores, **settings)


class Evaluation:
    def __init__(self, request: Request) -> None:
        self._request, self.template = request, request.template()
        self._period = Period(request.every) if request.every else None
        self._names = [""] if request.per_class else request.scores
        self._binary_labels = cells.BinaryLabels(request.pos_label)
        self._rows = self._ragged = 0
        self._source = ""
        self.notes: tuple[str, ...] = ()
        whole = Segments(self.template, request.max_segments) if request.by else self.template
        self._states: dict[str, Model] = {name: whole.empty() for name in self._names}
        self._periods = {name: Segments(self.template, _MOST_PERIODS) for name in self._names}
        self._buckets = {name: Segments(quiet(self.template), _BUCKETS) for name in self._names}

    def read(self, path: str) -> Iterator[int]:
        """Count a file, and yield the number of rows so far after each block."""
        request, self._source = self._request, "standard input" if path == STDIN else path
        optional = [name for name in (request.weight, request.by, request.time) if name]
        wanted = list(dict.fromkeys([*request.labels, *request.scores, *optional]))
        numbers, times = cells.Numbers(request.decimal), Times(request.time_format)
        on_ragged = self._note_ragged if request.skip_invalid else None
        try:
            for block in read_blocks(path, wanted, request.encoding, on_ragged):
                if len(block.columns[wanted[0]]):
                    self._count(block, numbers, times)
                    yield self._rows
        except (ValueError, OSError, EOFError, zlib.error, pa.ArrowException) as error:
            cause = getattr(error, "strerror", None) or error
            raise ValueError(f"{self._source}: {cause}") from error

    def _note_ragged(self) -> None:
        self._ragged += 1

    def _count(self, block: Block, numbers: cells.Numbers, times: Times) -> None:
        request = self._request
        faults: list[tuple[str, Array, str]] = []

        def parse(name: str, reader: Callable[[pa.Array], cells.Parsed]) -> Array:
            try:
                parsed = reader(block.columns[name])
            except cells.AmbiguousCellError as error:
                raise _bad_cell(block, name, error.index, error.advice) from None
            except pa.ArrowNotImplementedError:
                raise ValueError(
                    f"column {name!r} holds {block.columns[name].type}, not single values"
                ) from None
            if parsed.bad is not None:
                faults.append((name, parsed.bad, parsed.expected))
            return parsed.values

        def score(column: pa.Array) -> cells.Parsed:
            values = numbers(column, block.separator)
            return cells.Parsed(values, if_any(np.isnan(values)), "a number")

        def weight(column: pa.Array) -> cells.Parsed:
            values = numbers(column, block.separator).astype(np.float64, copy=False)
            bad = ~((values >= 0) & (values <= MAX_WEIGHT))
            return cells.Parsed(values, if_any(bad), "a finite weight that is not negative")

        if isinstance(self.template, MulticlassMetrics):
            codes = parse(request.labels[0], cells.ClassLabels(request.scores))
            labels = np.array(request.scores, object)[codes]
        else:
            columns = [parse(name, self._binary_labels) for name in request.labels]
            labels = np.column_stack(columns) if request.per_class else columns[0]
        scores = [parse(name, score) for name in request.scores]
        scores = [np.column_stack(scores)] if request.per_class else scores
        weights = parse(request.weight, weight) if request.weight else None
        keys = parse(request.by, cells.segment_keys) if request.by else None
        seconds = parse(request.time, times) if request.time else None

        bad = np.logical_or.reduce([where for _, where, _ in faults]) if faults else None
        if bad is not None:
            row = int(bad.argmax())
            name, _, expected = next(fault for fault in faults if fault[1][row])
            problem = _bad_cell(block, name, row, f"expected {expected}")
            if not request.skip_invalid:
                raise ValueError(f"{problem}. --skip-invalid leaves such rows out")
            self.notes = self.notes or (f"The first bad cell: {self._source}: {problem}.",)
            # A NaN has every model skip the row, so that they stay paired.
            scores = [np.where(bad, np.nan, values.T).T for values in scores]
        for name, values in zip(self._names, scores, strict=True):
            self._update(name, labels, values, weights, keys, seconds, bad)
        self._rows += len(labels)

    def _update(
        self,
        name: str,
        labels: Array,
        scores: Array,
        weights: Array | None,
        keys: Array | None,
        seconds: Array | None,
        bad: Bools | None,
    ) -> None:
        request, state = self._request, self._states[name]
        if isinstance(state, Segments):
            state.update(labels, scores, sample_weight=weights, key=keys)
        else:
            state.update(labels, scores, sample_weight=weights)
        if isinstance(state, Segments) and state.overflow.count:
            raise ValueError(
                f"column {request.by!r} has more than {request.max_segments:,} distinct values; "
                "raise the limit with --max-segments"
            )
        if self._period and seconds is not None:
            starts = self._period.starts(np.nan_to_num(seconds, posinf=0, neginf=0))
            good = None if bad is None else ~bad
            self._periods[name].update(labels, scores, sample_weight=weights, key=starts, mask=good)
            if self._periods[name].overflow.count:
                raise ValueError(
                    f"the times span over {_MOST_PERIODS:,} periods; use a longer --every"
                )
        if len(self._names) > 1:
            bucket = np.arange(self._rows, self._rows + len(labels)) % _BUCKETS
            self._buckets[name].update(labels, scores, sample_weight=weights, key=bucket)

    def finish(self) -> dict[str, Model]:
        """Return each model's accumulator or Segments."""
        if not self._rows:
            raise ValueError("there are no rows below the header")
        self._binary_labels.check_positive_occurred()
        for state in self._states.values():
            holder_of(state).change(self._as_asked)
            if not state.count:
                raise ValueError(
                    f"all {state.skipped:,} rows are invalid; drop --skip-invalid to see why"
                )
        return self._states

    def _as_asked(self, state: State) -> State:
        """Add the rows that had no cells, and go back to the user's own `on_invalid`."""
        if not self._request.skip_invalid:
            return state.retuned(dataclasses.replace(state.settings, on_invalid="raise"))
        ragged = Tally.empty(state.settings)
        ragged.skipped = self._ragged
        if isinstance(state, Parts):
            return state.with_overflow(state.overflow + ragged)
        return state + ragged

    def periods(self, name: str) -> list[tuple[float, Metrics]]:
        return [(cast(float, start), part) for start, part in self._periods[name].items()]

    def differences(self, asked: list[str]) -> list[Json]:
        """Each later model against the first."""
        baseline, *others = self._names
        if self._states[baseline].count < 2:
            return []
        found = {name: buckets.total().compute() for name, buckets in self._buckets.items()}
        rows = []
        for name, metric in itertools.product(others, dict.fromkeys([*BOUNDED, *asked])):
            row = {"model": name, "baseline": baseline, "metric": metric, "within_bounds": False}
            if metric in BOUNDED:
                lows, highs = (
                    [found[n][f"{metric}_{e}"] for n in (name, baseline)] for e in ("low", "high")
                )
                row["within_bounds"] = max(lows) <= min(highs) and lows != highs  # Unless exact.
            with suppress(NotProbabilitiesError):
                rows.append(
                    row | compare(self._buckets[name], self._buckets[baseline], metric)._asdict()
                )
        return rows


def _bad_cell(block: Block, name: str, index: int, advice: str) -> ValueError:
    value = block.columns[name][index].as_py()
    shown = "empty" if value in (None, "") else f"{value!r:.80}"
    return ValueError(f"row {block.row_number(index)}, column {name!r} is {shown}: {advice}")
