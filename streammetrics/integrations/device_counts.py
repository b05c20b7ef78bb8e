"""Counting with tensor operations alone, so that an accelerator never waits for the host."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from streammetrics.inputs.batch import line_up
from streammetrics.inputs.settings import Settings
from streammetrics.limits import MAX_WEIGHT
from streammetrics.stores.tally import Tally

FAULTS = ("an unknown or missing label", "a NaN score", "a negative or non-finite weight")


def edges_as(edges: Any, dtype: torch.dtype) -> Tensor:
    """Rounded up, float32 edges put every float32 score in the same bin as float64 edges do."""
    exact = torch.tensor(edges, device="cpu")
    rounded = exact.to(dtype)
    above = torch.nextafter(rounded, torch.full_like(rounded, torch.inf))
    return torch.where(rounded < exact, above, rounded)


def _lined_up(settings: Settings, *tensors: Tensor | None) -> list[Any]:
    """Give tensors the shapes of a Batch, by lining up untouched stand-ins and copying strides."""
    batch = line_up(settings, *(t if t is None else np.empty(t.shape, np.uint8) for t in tensors))
    views: list[Any] = [batch.labels, batch.scores, batch.weights, next(iter(batch.masks), None)]
    return [
        tensor.detach()
        .contiguous()
        .as_strided(view.shape, view.strides)
        .reshape(-1, view.shape[-1])
        if tensor is not None and view is not None
        else None
        for tensor, view in zip(tensors, views, strict=True)
    ]


def _equals(labels: Tensor, value: Any) -> Tensor:
    if isinstance(value, int | float):
        return labels == value
    return torch.zeros_like(labels, dtype=torch.bool)


class DeviceCounts:
    """The same cells as a Tally's. Nothing here branches on, or reads, a tensor's values."""

    def __init__(self, settings: Settings, device: torch.device) -> None:
        self.settings, self.device = settings, device
        self._real = torch.float32 if device.type == "mps" else torch.float64
        self._edges = self._upload(edges_as(settings.bins.edges, self._real))
        names = [n if isinstance(n, int | float) else np.nan for n in settings.columns or ()]
        self._classes = self._upload(torch.tensor(names, dtype=self._real, device="cpu"))
        self._counts: dict[torch.dtype, Tensor] = {}  # Unweighted and weighted, kept apart.
        self._far: list[tuple[Tensor, Tensor]] = []  # Cells beyond the dense ones, with amounts.
        self._totals = self._zeros(2 + len(FAULTS), torch.int64)  # Rows, skipped, bad batches.

    def _upload(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.device, non_blocking=True)

    def _zeros(self, length: int, dtype: torch.dtype) -> Tensor:
        with torch.inference_mode(False):  # Or a later training step could not add to it.
            return torch.zeros(length, dtype=dtype, device=self.device)

    def _add(self, cells: Tensor, amounts: Tensor) -> None:
        if amounts.dtype not in self._counts:
            self._counts[amounts.dtype] = self._zeros(self.settings.dense_cells, amounts.dtype)
        self._counts[amounts.dtype].index_add_(
            0, cells.flatten(), amounts.expand_as(cells).flatten()
        )

    def _decode(self, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the positives (or the class's position), and which are unknown and ignored."""
        settings = self.settings
        labels = labels.to(self._real if labels.is_floating_point() else torch.int64)
        if settings.kind != "multiclass":
            positive = _equals(labels, 1 if settings.pos_label is None else settings.pos_label)
            unknown = (labels != 0) & ~positive if settings.pos_label is None else labels.isnan()
            return positive, unknown, _equals(labels, settings.ignore_label)
        if labels.shape[1] > 1:
            hot = labels == 1
            known = (hot | (labels == 0)).all(1, keepdim=True) & (hot.sum(1, keepdim=True) == 1)
            position = hot.byte().argmax(1, keepdim=True)
            ignored = known & _equals(position, settings.positions.get(settings.ignore_label))
            return position, ~known, ignored
        matches = labels == self._classes
        position = matches.byte().argmax(1, keepdim=True)
        return position, ~matches.any(1, keepdim=True), _equals(labels, settings.ignore_label)

    def update(self, labels: Tensor, scores: Tensor, weights: Any, mask: Any) -> None:
        settings = self.settings
        given = [
            value if value is None else self._upload(torch.as_tensor(value))
            for value in (labels, scores, weights, mask)
        ]
        labels, scores, weights, mask = _lined_up(settings, *given)
        scores = scores.to(self._real)
        truth, unknown, ignored = self._decode(labels)
        kept = ~ignored if mask is None else ~ignored & (mask != 0)
        faults = [unknown, scores.isnan(), torch.zeros_like(unknown)]
        if weights is not None:
            weights = weights.to(self._real)
            faults[2] = ~(
                (weights >= 0) & (weights <= min(MAX_WEIGHT, torch.finfo(self._real).max))
            )
        by_cause = torch.stack([(fault & kept).any(1) for fault in faults])
        bad_rows = by_cause.any(0)
        if settings.on_invalid == "skip":
            kept = kept & ~bad_rows[:, None]
            self._totals[1] += bad_rows.sum()
        else:
            kept = kept & ~bad_rows.any()
            self._totals[2:] += by_cause.any(1)
        counted = kept.any(1, keepdim=True)
        self._totals[0] += counted.sum()
        amounts = kept.long() if weights is None else torch.where(kept, weights, 0)

        columns = torch.arange(settings.width, device=self.device)
        if settings.kind == "multiclass":
            self._add_outcomes(truth, scores, columns, amounts)
            truth, scores = truth == columns, _softmax(scores) if settings.from_logits else scores
        elif settings.kind == "multilabel":
            left_out = (counted & ~kept).sum(0)
            self._add(settings.histogram_cells + columns, left_out)
        bins = torch.bucketize(scores.contiguous(), self._edges, right=True)
        self._add((2 * columns + truth) * len(settings.bins) + bins, amounts)

    def _add_outcomes(
        self, truth: Tensor, scores: Tensor, columns: Tensor, amounts: Tensor
    ) -> None:
        settings, own = self.settings, scores.gather(1, truth)
        rank = ((scores > own) | ((scores == own) & (columns < truth))).sum(1, keepdim=True)
        self._add(settings.histogram_cells + rank, amounts)
        pair = truth * settings.width + scores.argmax(1, keepdim=True)
        pair += settings.histogram_cells + settings.width
        if settings.dense_cells == settings.cells:
            self._add(pair, amounts)
        else:
            self._far.append((pair, amounts))

    def to_host(self) -> tuple[Tally, list[str]]:
        """Return the counts, and the causes for which batches were dropped. This waits."""
        rows, skipped, *bad_batches = self._totals.tolist()
        tally = Tally(self.settings, rows=rows)
        tally.skipped = skipped
        for counts in self._counts.values() if rows else ():
            cells = counts.nonzero()[:, 0]
            tally.add_entries(cells.numpy(force=True), _widened(counts[cells]))
        for cells, amounts in self._far if rows else ():
            weights, found = _widened(amounts), cells.numpy(force=True)
            if amounts.is_floating_point():
                tally.add_cells(found, weights)
            else:
                tally.add_cells(found[weights[:, 0] > 0], None)
        found_faults = zip(FAULTS, bad_batches, strict=True)
        return tally, [f"{count} with {fault}" for fault, count in found_faults if count]


def _widened(values: Tensor) -> Any:
    return values.numpy(force=True).astype(np.float64 if values.is_floating_point() else np.int64)


def _softmax(logits: Tensor) -> Tensor:
    top = logits.amax(1, keepdim=True)
    return torch.where(logits == top, 0, logits - top).softmax(1)  # inf - inf would be NaN.
