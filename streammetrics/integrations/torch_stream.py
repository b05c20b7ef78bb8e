"""The rows of one `TorchMetric` on one rank, wherever they wait."""

import hashlib
from collections.abc import Iterator
from functools import partial
from typing import SupportsIndex, cast

import torch
from torch import Tensor

from streammetrics.accumulators.base import Metrics, tally_of
from streammetrics.accumulators.mergeable import holder_of, settings_of, state_of
from streammetrics.accumulators.segments import Segments
from streammetrics.binning.levels import GRID
from streammetrics.integrations.device_batches import MOST_PARKED_SCORES, Parking
from streammetrics.integrations.device_counts import (
    MOST_LABELS,
    DeviceCounts,
    adds_integers,
    check_shapes,
    real_on,
)
from streammetrics.runtime.aliases import Numbers
from streammetrics.runtime.signals import Step
from streammetrics.stores.state import State

Counted = Metrics | Segments[Metrics]

_MOST_FAULTS = 3


def _listed(faults: list[str]) -> str:
    more = [f"and {len(faults) - _MOST_FAULTS:,} more"] * (len(faults) > _MOST_FAULTS)
    return "; ".join(faults[:_MOST_FAULTS] + more)


def _is_on_grid(metrics: Counted) -> bool:
    """Whether no further row can get a finer cell than its bin, so that a device may count it."""
    if isinstance(metrics, Segments):
        return False
    tally = tally_of(metrics)
    top = (tally.top or tally.blank_top()) if tally.settings.task.exclusive else tally
    return not tally.settings.task.curves or tally.store.level == top.store.level == GRID


class Stream(list[Tensor]):
    """A rank's rows: an accumulator on the host, and batches and counts that wait on devices.

    `MetricCollection` lets members share a state if it is a list of equal tensors. So this one
    lists a digest of its settings and counts, and only equal streams are ever shared.
    """

    def __init__(self, host: Counted, faults: list[str] | None = None) -> None:
        self.host, self.faults = host, faults or []
        self.devices: dict[torch.device, DeviceCounts] = {}
        self.parkings: dict[torch.device, Parking] = {}
        self.owner: object = None
        self.batches = int(host.count > 0)
        self._good_shapes: list[object] = []
        self._on_grid = _is_on_grid(host)

    def add(
        self, target: Tensor, preds: Tensor, weights: Numbers | None, mask: Numbers | None
    ) -> None:
        """Take a batch that is on an accelerator."""
        settings, device = settings_of(self.host), preds.device
        task, same_size = settings.task, torch.as_tensor(target).numel() == preds.numel()
        # A device counts only on the grid, from scores, by numeric labels, and in its own floats.
        must_park = (
            not self._on_grid
            or (same_size and not task.curves)
            or isinstance(task.pos_label, str)
            or (task.by_entry and task.width > MOST_LABELS)
            or not adds_integers(device)
            or (weights is not None and real_on(device) != torch.float64)
        )
        if preds.numel() > MOST_PARKED_SCORES and not must_park:
            return self.update_on_device(target, preds, weights, mask)
        extras = [value if value is None else torch.as_tensor(value) for value in (weights, mask)]
        batch = torch.as_tensor(target), preds, extras[0], extras[1]
        if (shapes := [t if t is None else t.shape for t in batch]) != self._good_shapes:
            check_shapes(settings.task, *batch)
            self._good_shapes = list(shapes)
        parking = self.parkings.get(device) or self.parkings.setdefault(device, Parking(device))
        parking.park(batch)
        return self._count_arrived(parking, wait=False)

    def _count_arrived(self, parking: Parking, wait: bool) -> None:
        for bulk in parking.arrived(wait):
            counted, faults = cast(Metrics, self.host.empty()), []
            for target, preds, weights, mask in bulk.on_host():
                try:
                    counted.update(target, preds, sample_weight=weights, mask=mask)
                except ValueError as error:
                    faults.append(f"1 in which {str(error).partition('. Nothing was counted')[0]}")
            self._take(state_of(counted), faults, partial(parking.sent.pop, 0))

    def _take(self, counted: State, faults: list[str], forget: Step) -> None:
        noted = partial(self.faults.extend, faults)
        holder_of(self.host).change(lambda state: state + counted, forget, noted)
        self._on_grid = self._on_grid or _is_on_grid(self.host)

    def update_on_device(
        self, target: Tensor, preds: Tensor, weights: Numbers | None, mask: Numbers | None
    ) -> None:
        if preds.device not in self.devices:
            self.devices[preds.device] = DeviceCounts(settings_of(self.host), preds.device)
        self.devices[preds.device].update(target, preds, weights, mask)

    def gathered(self) -> Counted:
        for parking in self.parkings.values():
            self._count_arrived(parking, wait=True)
        for device, counts in list(self.devices.items()):
            self._take(*counts.to_host(), partial(self.devices.pop, device))
        return self.host

    def checked(self) -> Counted:
        host = self.gathered()
        if self.faults:
            causes, self.faults = _listed(self.faults), []
            raise ValueError(
                f"bad batches were dropped whole on the device: {causes}. The other batches are "
                "counted. Fix or mask such rows, or use on_invalid='skip'"
            )
        return host

    def __iter__(self) -> Iterator[Tensor]:
        yield torch.tensor(list(hashlib.sha256(self.gathered().to_bytes()).digest()))

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        return Stream, (self.gathered().copy(), list(self.faults))
