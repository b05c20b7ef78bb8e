"""Counting with tensor operations alone, so that an accelerator never waits for the host."""

import dataclasses
from collections.abc import Hashable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from streammetrics.binning.levels import GRID
from streammetrics.binning.ordinals import to_ordinals
from streammetrics.inputs.batch import Batch, line_up
from streammetrics.inputs.labels import IGNORED, UNKNOWN
from streammetrics.inputs.settings import Settings
from streammetrics.inputs.tasks import Task
from streammetrics.kernels.plain.argmax import SUM_TOLERANCE
from streammetrics.runtime.aliases import Array, Floats, Numbers
from streammetrics.runtime.limits import MAX_WEIGHT
from streammetrics.runtime.signals import Step, in_one_step
from streammetrics.stores.cells import gathered, one_column
from streammetrics.stores.store import Store
from streammetrics.stores.tally import Tally

FAULTS = (
    "an unknown or missing label",
    "a NaN score",
    "a negative or non-finite weight",
    "a NaN in the mask",
)
# With more classes, the pairs wait in a list, and not in a matrix.
_DENSE_MATRIX_CLASSES = 1024
MOST_LABELS = 127  # A row's decisions on more would need too large a table.


def adds_integers(device: torch.device) -> bool:
    """Before torch 2.9, `index_add_` takes no int64 on Apple's GPUs."""
    return device.type != "mps" or torch.__version__ >= "2.9"


def real_on(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64


def edges_as(edges: Floats, dtype: torch.dtype) -> Tensor:
    """Rounded up, float32 edges put every float32 score in the same bin as float64 edges do."""
    exact = torch.tensor(edges, device="cpu")
    rounded = exact.to(dtype)
    above = torch.nextafter(rounded, torch.full_like(rounded, torch.inf))
    return torch.where(rounded < exact, above, rounded)


def check_shapes(task: Task, *tensors: Tensor | None) -> Batch:
    """Line up stand-ins, whose pages are never touched."""
    stand_ins = [
        t if t is None else np.zeros(t.shape, "f2" if t.is_floating_point() else "u2")
        for t in tensors
    ]
    if task.columns is None:
        task = dataclasses.replace(task)  # Zeros must not settle whether labels are one-hot.
    return line_up(task, *stand_ins)  # type: ignore[arg-type]


def _lined_up(task: Task, *tensors: Tensor | None) -> list[Tensor | None]:
    """Give tensors the shapes of a Batch, by lining up untouched stand-ins and copying strides."""
    batch = check_shapes(task, *tensors)
    views = [batch.labels, batch.scores, batch.weights, next(iter(batch.masks), None)]
    return [
        tensor.detach()
        .contiguous()
        .as_strided(view.shape, [stride // view.itemsize for stride in view.strides])
        .reshape(-1, view.shape[-1])
        if tensor is not None and view is not None
        else None
        for tensor, view in zip(tensors, views, strict=True)
    ]


def _equals(labels: Tensor, value: Hashable) -> Tensor:
    if isinstance(value, int | float):
        return labels == value
    return torch.zeros_like(labels, dtype=torch.bool)


class DeviceCounts:
    """Counts on the grid, then outcomes. Nothing here branches on, or reads, a tensor's values."""

    def __init__(self, settings: Settings, device: torch.device) -> None:
        self.settings, self.device, task = settings, device, settings.task
        self._real = real_on(device)
        self._edges = self._upload(edges_as(settings.edges.values, self._real))
        names = [n if isinstance(n, int | float) else np.nan for n in task.columns or ()]
        self._classes = self._upload(torch.tensor(names, dtype=self._real, device="cpu"))
        self._histogram_cells = 2 * task.width * settings.edges.bins * task.curves
        self._top = (
            DeviceCounts(settings.of_top_scores, device) if task.exclusive and task.curves else None
        )
        self._dense_outcomes = task.outcomes if task.width <= _DENSE_MATRIX_CLASSES else 0
        self._thresholds = None
        if settings.row_thresholds is not None:
            at = np.array([settings.row_thresholds, settings.row_edges])
            self._thresholds = self._upload(edges_as(at, self._real))
            self._dense_outcomes = (task.width + 1) ** 3
        self._counts: dict[torch.dtype, Tensor] = {}  # Unweighted and weighted, kept apart.
        self._far: list[tuple[Tensor, Tensor]] = []  # Outcomes that are not dense, with amounts.
        # Rows, skipped rows, bad batches by cause, unnormalized rows, and those left out by column.
        self._totals = self._zeros(3 + len(FAULTS) + task.width, torch.int64)
        self._squares = self._zeros(2 * task.width, self._real)  # Of the weighted batches.
        self._row_squares = self._zeros(1, self._real)

    def _upload(self, tensor: Tensor) -> Tensor:
        """Only CUDA is known to be done with unpinned memory when a non-blocking copy returns."""
        behind = self.device.type == "cuda" and not (tensor.is_cpu and tensor.is_pinned())
        return tensor.to(self.device, non_blocking=behind)

    def _zeros(self, length: int, dtype: torch.dtype) -> Tensor:
        with torch.inference_mode(False):  # Or a later training step could not add to it.
            return torch.zeros(length, dtype=dtype, device=self.device)

    def _adding(self, cells: Tensor, amounts: Tensor) -> Step:
        if amounts.dtype not in self._counts:
            length = self._histogram_cells + self._dense_outcomes
            self._counts[amounts.dtype] = self._zeros(length, amounts.dtype)
        add = self._counts[amounts.dtype].index_add_
        return partial(add, 0, cells.flatten(), amounts.expand_as(cells).flatten())

    def _decode(self, labels: Tensor) -> Tensor:
        """`LabelRule.code` of each label."""
        task, rule = self.settings.task, self.settings.task.rule
        labels = labels.to(self._real if labels.is_floating_point() else torch.int64)
        if not task.exclusive:
            codes = torch.where(labels.isnan(), UNKNOWN, rule.otherwise)
            for label, code in rule.known.items():
                codes = torch.where(_equals(labels, label), code, codes)
        elif labels.shape[1] > 1:
            hot = labels == 1
            known = (hot | (labels == 0)).all(1, keepdim=True) & (hot.sum(1, keepdim=True) == 1)
            codes = torch.where(known, hot.byte().argmax(1, keepdim=True), UNKNOWN)
            return torch.where(_equals(codes, rule.known.get(rule.ignore)), IGNORED, codes)
        else:
            matches = labels == self._classes
            position = matches.byte().argmax(1, keepdim=True)
            codes = torch.where(matches.any(1, keepdim=True), position, UNKNOWN)
        return torch.where(_equals(labels, rule.ignore), IGNORED, codes)

    def update(
        self, y_true: Tensor, y_score: Tensor, weight: Numbers | None, shown: Numbers | None
    ) -> None:
        settings, task = self.settings, self.settings.task
        given = [
            value if value is None else self._upload(torch.as_tensor(value))
            for value in (y_true, y_score, weight, shown)
        ]
        labels, scores, weights, mask = _lined_up(task, *given)
        assert labels is not None and scores is not None  # noqa: PT018
        single = scores.dtype != torch.float64
        scores, codes = scores.to(self._real), self._decode(labels)
        kept = codes != IGNORED if mask is None else (codes != IGNORED) & (mask != 0)
        faults = [codes == UNKNOWN, scores.isnan(), *[torch.zeros_like(kept)] * 2]
        if weights is not None:
            weights = weights.to(self._real)
            most = min(MAX_WEIGHT, torch.finfo(self._real).max)
            faults[2] = ~((weights >= 0) & (weights <= most))
        if mask is not None:
            faults[3] = mask.isnan()
        by_cause = torch.stack([(fault & kept).any(1) for fault in faults[:3]] + [faults[3].any(1)])
        no_mask = by_cause[3].any()  # As on the host, that refuses the batch even when skipping.
        bad_rows, totals = by_cause.any(0), torch.zeros_like(self._totals)
        if settings.on_invalid == "skip":
            kept, totals[1] = kept & ~bad_rows[:, None] & ~no_mask, (bad_rows & ~no_mask).sum()
            totals[1 + len(FAULTS)] = no_mask
        else:
            kept, totals[2 : 2 + len(FAULTS)] = kept & ~bad_rows.any(), by_cause.any(1)
        counted = kept.any(1, keepdim=True)
        totals[0] = counted.sum()
        if task.by_entry:
            totals[-task.width :] = (counted & ~kept).sum(0)
        amounts = kept.long() if weights is None else torch.where(kept, weights, 0)

        truth, columns = codes.clamp(min=0), torch.arange(task.width, device=self.device)
        steps: list[Step] = []
        if task.exclusive:
            outcomes = _outcomes(truth, scores, columns, task.curves)
            if self._dense_outcomes:
                steps.append(self._adding(self._histogram_cells + outcomes, amounts))
            else:
                steps.append(partial(self._far.append, (outcomes, amounts.expand_as(outcomes))))
            truth = truth == columns
            if task.curves and not task.from_logits:
                off = (scores.sum(1, keepdim=True) - 1).abs() > SUM_TOLERANCE
                totals[2 + len(FAULTS)] = (off & counted).sum()
            scores = _softmax(scores) if task.from_logits and task.curves else scores
            if self._top:
                right, top = outcomes[:, :1] == 0, scores.amax(1, keepdim=True)
                steps.append(self._top._binning(right.long(), top, amounts))
                steps.append(partial(self._top._totals[:1].add_, totals[:1]))
                steps += self._top._squaring(right, amounts)
        if self._thresholds is not None:
            flagged, base = scores >= self._thresholds[int(single)], task.width + 1
            digits = torch.where(truth == 1, torch.where(flagged, base**2, 1), flagged * base)
            decisions = self._histogram_cells + (digits * kept).sum(1, keepdim=True)
            each = amounts.sum(1, keepdim=True) / kept.sum(1, keepdim=True).clamp(min=1)
            whole = counted.long() if weights is None else each
            steps.append(self._adding(decisions, whole))
            steps.append(
                partial(self._row_squares.add_, whole.square().sum() * (weights is not None))
            )
        if task.curves:
            steps.append(self._binning(2 * columns + truth, scores, amounts))
        in_one_step(*steps, *self._squaring(truth, amounts), partial(self._totals.add_, totals))

    def _squaring(self, truth: Tensor, amounts: Tensor) -> list[Step]:
        if not amounts.is_floating_point():
            return []
        sides = [torch.where(truth == side, amounts.square(), 0).sum(0) for side in (0, 1)]
        return [partial(self._squares.add_, torch.cat(sides))]

    def _binning(self, runs: Tensor, scores: Tensor, amounts: Tensor) -> Step:
        bins = torch.bucketize(scores.contiguous(), self._edges, right=True)
        return self._adding(runs * self.settings.edges.bins + bins, amounts)

    def to_host(self) -> tuple[Tally, list[str]]:
        """Return the counts, and the causes for which batches were dropped. This waits."""
        width, (rows, skipped, *others) = self.settings.task.width, self._totals.tolist()
        blank = Tally.empty(self.settings)
        dtypes = dict.fromkeys([*self._counts, *(amounts.dtype for _, amounts in self._far)])
        tally = blank.merged(*map(self._tally, dtypes if rows else ()))
        tally.rows, tally.skipped, tally.unnormalized = rows, skipped, others[len(FAULTS)]
        tally.left_out = np.array(others[-width:]) if any(others[-width:]) else None
        if tally.top:
            tally.top.rows = rows
        if self._top:
            top = blank.blank_top()
            tally.top = self._top.to_host()[0].retuned(top.settings, top.layout)
        bad_batches = zip(FAULTS, others, strict=False)
        return tally, [f"{count} with {fault}" for fault, count in bad_batches if count]

    def _tally(self, dtype: torch.dtype) -> Tally:
        """The counts of the unweighted batches, or of the weighted ones."""
        settings, width = self.settings, self.settings.task.width
        found: list[tuple[Array, Array]] = []
        if (counts := self._counts.get(dtype)) is not None:
            cells = counts.nonzero()[:, 0]
            found.append((cells.numpy(force=True), _widened(counts[cells])))
        for outcomes, amounts in self._far:
            if amounts.dtype == dtype:
                far = self._histogram_cells + outcomes.numpy(force=True).ravel()
                found.append((far, _widened(amounts).ravel()))
        places, values = map(np.concatenate, zip(*found, strict=True))
        scored = places < self._histogram_cells
        extra = ~scored & (values > 0)
        run, bins = np.divmod(places[scored], settings.edges.bins)
        sides = values[scored] * (1 - run % 2), values[scored] * (run % 2)
        pairs = gathered(1, None, places[extra] - self._histogram_cells, (values[extra],))
        tally = Tally.empty(settings).holding(
            Store.fitted(settings.layout, GRID, gathered(width, run // 2, bins, sides)),
            None if settings.task.by_entry else pairs,
            _widened(self._squares).reshape(2, width) if dtype.is_floating_point else None,
        )
        tally.rows = 1  # Some of the total's, which the caller knows.
        if self._thresholds is not None:
            top, (rows,) = tally.blank_top(), pairs.counts
            decisions = one_column(to_ordinals(pairs.keys), rows, rows * 0)
            squares = (
                np.array([_widened(self._row_squares), [0]]) if dtype.is_floating_point else None
            )
            tally.top = top.holding(Store.fitted(top.layout, 0, decisions), None, squares)
            tally.top.rows = 1
        return tally


def _outcomes(truth: Tensor, scores: Tensor, columns: Tensor, ranks: bool) -> Tensor:
    pair = len(columns) * (1 + truth) + scores.argmax(1, keepdim=True)
    if not ranks:
        return pair
    own = scores.gather(1, truth)
    rank = ((scores > own) | ((scores == own) & (columns < truth))).sum(1, keepdim=True)
    return torch.cat([rank, pair], dim=1)


def _widened(values: Tensor) -> Array:
    return values.numpy(force=True).astype(np.float64 if values.is_floating_point() else np.int64)


def _softmax(logits: Tensor) -> Tensor:
    top = logits.amax(1, keepdim=True)
    return torch.where(logits == top, 0, logits - top).softmax(1)  # inf - inf would be NaN.
