"""Small batches that stay on their device as they came, and go to the host in bulk."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

Batch = tuple[Tensor, Tensor, Tensor | None, Tensor | None]

MOST_PARKED_SCORES = 1 << 18
_SCORES_PER_BULK = 1 << 22
_BATCHES_PER_BULK = 1024
# Where a copy can run behind the device's other work, and an event tells when it is done.
_WITH_EVENTS = ("cuda", "xpu")


class Bulk(NamedTuple):
    batches: list[Batch]
    copied: "torch.Event | None" = None

    def on_host(self) -> list[Batch]:
        if self.copied is not None:
            self.copied.synchronize()
        return self.batches


class Parking:
    """A bulk is sent when it is full, and counted when the next is: by then it has long arrived."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._scores = device, 0
        self.parked: list[Batch] = []
        self.sent: list[Bulk] = []

    def park(self, batch: Batch) -> None:
        """The caller may go on to write to its tensors, so each is cloned."""
        self.parked.append(tuple(t if t is None else t.detach().clone() for t in batch))  # type: ignore[arg-type]
        self._scores += batch[1].numel()
        if self._scores >= _SCORES_PER_BULK or len(self.parked) >= _BATCHES_PER_BULK:
            self.send()

    def send(self) -> None:
        behind = self._device.type in _WITH_EVENTS
        batches = [
            tuple(t if t is None else t.to("cpu", non_blocking=behind) for t in batch)
            for batch in self.parked
        ]
        stream = (
            torch.get_device_module(self._device).current_stream(self._device) if behind else None
        )
        bulk = Bulk(batches, stream and stream.record_event())  # type: ignore[arg-type]
        self.sent, self.parked, self._scores = [*self.sent, bulk], [], 0

    def arrived(self, wait: bool) -> Iterator[Bulk]:
        """Yield the oldest bulk for as long as the caller goes on to take it out of `sent`."""
        if wait and self.parked:
            self.send()
        while len(self.sent) > (not wait):
            yield self.sent[0]
