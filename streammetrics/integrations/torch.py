"""PyTorch: merging across ranks, and a `torchmetrics.Metric` for Lightning."""

import hashlib
import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self, SupportsIndex, TypeVar

from streammetrics.accumulators.base import Metrics, Statistic, evaluated
from streammetrics.accumulators.mergeable import Mergeable, holder_of, settings_of, state_of
from streammetrics.accumulators.stored import from_bytes
from streammetrics.aliases import Numbers
from streammetrics.extras import needs_extra
from streammetrics.inputs.settings import Settings, mismatch
from streammetrics.readouts import naming
from streammetrics.signals import Step
from streammetrics.stores.state import State

with needs_extra("torch"):
    import torch
    import torchmetrics
    from torch import Tensor, distributed
    from torch.distributed import ProcessGroup

    from streammetrics.integrations.device_batches import MOST_PARKED_SCORES, Parking
    from streammetrics.integrations.device_counts import DeviceCounts, check_shapes, real_on

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["TorchMetric", "all_reduce"]

_MOST_FAULTS = 3
_SLOT_BYTES = 13
_MOST_PADDED_BYTES = 1 << 27
_Result = TypeVar("_Result")
_State = TypeVar("_State", bound=Mergeable)


def _rank(group: ProcessGroup | None = None) -> int | None:
    """None without a process group, or outside this one."""
    running = distributed.is_available() and distributed.is_initialized()
    return rank if running and (rank := distributed.get_rank(group)) >= 0 else None


def all_reduce(metrics: _State, group: ProcessGroup | None = None) -> _State:
    """Return a new accumulator of every rank's rows. Every rank of `group` must call it.

    The local one is left alone, so a second call counts nothing twice. Without a process group
    the result is a copy. On NCCL, call ``torch.cuda.set_device`` first.
    """
    if not isinstance(metrics, Mergeable):
        raise TypeError(
            f"expected an accumulator, got {metrics!r:.100}; a TorchMetric has reduced()"
        )
    return _gather(lambda: metrics, group)


def _gather(local: Callable[[], _State], group: ProcessGroup | None) -> _State:
    if _rank(group) is None:
        return local().copy()
    # One exchange whatever happens, so that a rank that fails leaves no other waiting.
    try:
        message: bytes | str = local().to_bytes()
    except Exception as error:
        message = str(error)
    messages: list[bytes | str] = [""] * distributed.get_world_size(group)
    with torch.inference_mode(False):  # gloo writes to its buffers from another thread.
        distributed.all_gather_object(messages, message, group)
    total: _State | None = None
    for rank, received in enumerate(messages):
        try:
            if isinstance(received, str):
                raise ValueError(received)
            state = from_bytes(received)
            # A merge would drop the thresholds not shared, and one job has no cause to differ.
            if total is not None and total.thresholds != state.thresholds:
                raise mismatch("thresholds", total.thresholds, state.thresholds)
            total = state if total is None else total.__iadd__(state)
        except ValueError as error:
            raise ValueError(f"rank {rank}: {error}") from None
    assert total is not None
    return total


def _uncompiled(method: Callable[..., _Result], *arguments: object) -> _Result:
    """Counting is no tensor graph, so `torch.compile` steps out of its own for it."""
    result: _Result = torch.compiler.disable(method)(*arguments)
    return result


def _listed(faults: list[str]) -> str:
    more = [f"and {len(faults) - _MOST_FAULTS:,} more"] * (len(faults) > _MOST_FAULTS)
    return "; ".join(faults[:_MOST_FAULTS] + more)


def _shard_key(rank: int) -> str:
    """`torch.distributed.checkpoint` takes entries with equal keys for copies, and keeps one."""
    return f"shard_{rank}" if rank else "shard"


def _padded(shard: bytes, settings: Settings) -> bytes:
    """`torch.distributed.checkpoint` loads into tensors of the same size, so give each shard the
    largest that its settings allow. A zip file may start with anything."""
    task, grid = settings.task, 2 * settings.edges.bins
    columns = task.width * max(grid, 3 * settings.layout.budget) * task.curves
    most = _SLOT_BYTES * (columns + task.outcomes + 3 * 2**16 * task.exclusive)
    most += 2 * len(json.dumps(settings.to_json())) + 4096
    wanted = "torch.distributed.checkpoint" in sys.modules and most <= _MOST_PADDED_BYTES
    return shard.rjust(most, b"\0") if wanted else shard


class _Stream(list[Tensor]):
    """A rank's rows: an accumulator on the host, and batches and counts that wait on devices.

    `MetricCollection` lets members share a state if it is a list of equal tensors. So this one
    lists a digest of its settings and counts, and only equal streams are ever shared.
    """

    def __init__(self, host: Metrics, faults: list[str] | None = None) -> None:
        self.host, self.faults = host, faults or []
        self.devices: dict[torch.device, DeviceCounts] = {}
        self.parkings: dict[torch.device, Parking] = {}
        self.owner: object = None
        self._good_shapes: list[object] = []

    def add(
        self, target: Tensor, preds: Tensor, weights: Numbers | None, mask: Numbers | None
    ) -> None:
        """Take a batch that is on an accelerator."""
        settings, device = settings_of(self.host), preds.device
        # A device counts only on the grid, only from scores, and weights only in its own floats.
        must_park = settings.exact or not (preds.is_floating_point() or settings.task.curves)
        must_park = must_park or (weights is not None and real_on(device) != torch.float64)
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
            counted, faults = self.host.empty(), []
            for target, preds, weights, mask in bulk.on_host():
                try:
                    counted.update(target, preds, sample_weight=weights, mask=mask)
                except ValueError as error:
                    faults.append(f"1 in which {str(error).partition('. Nothing was counted')[0]}")
            self._take(state_of(counted), faults, partial(parking.sent.pop, 0))

    def _take(self, counted: State, faults: list[str], forget: Step) -> None:
        noted = partial(self.faults.extend, faults)
        holder_of(self.host).change(lambda state: state + counted, forget, noted)

    def update_on_device(
        self, target: Tensor, preds: Tensor, weights: Numbers | None, mask: Numbers | None
    ) -> None:
        if preds.device not in self.devices:
            self.devices[preds.device] = DeviceCounts(settings_of(self.host), preds.device)
        self.devices[preds.device].update(target, preds, weights, mask)

    def gathered(self) -> Metrics:
        for parking in self.parkings.values():
            self._count_arrived(parking, wait=True)
        for device, counts in list(self.devices.items()):
            self._take(*counts.to_host(), partial(self.devices.pop, device))
        return self.host

    def checked(self) -> Metrics:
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
        return _Stream, (self.gathered().copy(), list(self.faults))


class TorchMetric(torchmetrics.Metric):
    """One read-out of an accumulator, as a torchmetrics metric.

    Args:
        template: The accumulator whose settings to use.
        readout: A name such as "roc_auc", "fpr@tpr=0.95" or, for a value per class,
            "f1@average=none"; or a function of the accumulator.
        **kwargs: For `torchmetrics.Metric`, such as `process_group` and `sync_on_compute`.

    In a `MetricCollection`, metrics with equal templates share one `update`.

    >>> from streammetrics import BinaryMetrics
    >>> auc = TorchMetric(BinaryMetrics())
    >>> auc.update(torch.tensor([0.1, 0.4, 0.35, 0.8]), torch.tensor([0, 0, 1, 1]))
    >>> auc.compute().item(), auc.local.count
    (0.75, 4)
    """

    is_differentiable = False
    full_state_update = False
    stream: _Stream

    def __init__(self, template: Metrics, readout: Statistic = "roc_auc", **kwargs: object) -> None:
        if not isinstance(template, Metrics):
            raise TypeError(
                "template must be BinaryMetrics, MulticlassMetrics or MultilabelMetrics; "
                f"got {template!r:.100}"
            )
        super().__init__(**kwargs)
        self._template, self._readout = template.empty(), readout
        if not callable(readout):
            known = naming.named(readout, settings_of(template).task.form)
            self.__dict__["higher_is_better"] = known.higher_is_better
        self._defaults["stream"], self._persistent["stream"] = [], False
        self._token = object()
        self.reset()

    def _wrap_update(self, update: Callable[..., object]) -> Callable[..., object]:
        return update  # The inherited wrapper costs more than the update itself.

    def _wrap_compute(self, compute: Callable[..., object]) -> Callable[..., object]:
        return compute  # A cached value on one rank would leave the others waiting.

    def _note_update(self) -> None:
        self.__dict__["_update_count"] += 1
        self.stream.owner = self.stream.owner or self._token

    def update(
        self,
        preds: Tensor,
        target: Tensor,
        sample_weight: Numbers | None = None,
        mask: Numbers | None = None,
    ) -> None:
        """Count a batch. On an accelerator this does not wait, and a bad batch raises at a read."""
        if torch.compiler.is_compiling():
            return _uncompiled(TorchMetric.update, self, preds, target, sample_weight, mask)
        if getattr(preds, "is_cpu", True):
            self.stream.host.update(target, preds, sample_weight=sample_weight, mask=mask)
        else:
            self.stream.add(target, preds, sample_weight, mask)
        return self._note_update()

    def forward(
        self,
        preds: Tensor,
        target: Tensor,
        sample_weight: Numbers | None = None,
        mask: Numbers | None = None,
    ) -> Tensor:
        """Count a batch and return its own value, which needs the batch on the host."""
        if torch.compiler.is_compiling():
            return _uncompiled(TorchMetric.forward, self, preds, target, sample_weight, mask)
        batch = self._template.empty()
        batch.update(target, preds, sample_weight=sample_weight, mask=mask)
        value = self._value(
            all_reduce(batch, self.process_group) if self.dist_sync_on_step else batch
        )
        self._note_update()
        if self.stream.owner is self._token:  # A collection calls every member that shares it.
            self.stream.host.update(target, preds, sample_weight=sample_weight, mask=mask)
        self._forward_cache = value  # type: ignore[assignment]
        return value

    @property
    def local(self) -> Any:
        """This rank's accumulator. Reading it never communicates."""
        return self.stream.checked()

    def reduced(self) -> Any:
        """An accumulator of every rank's rows, for any read-out. Every rank must call it."""
        return _gather(self.stream.checked, self.process_group)

    def compute(self) -> Tensor:
        """The read-out over every rank's rows. Every rank must call it."""
        return self._value(self.reduced() if self._to_sync else self.local)

    def _value(self, metrics: Metrics) -> Tensor:
        value = evaluated(metrics, self._readout)
        return torch.as_tensor(value, dtype=real_on(self.device), device=self.device)

    def plot(
        self, val: Tensor | Sequence[Tensor] | None = None, ax: "Axes | None" = None
    ) -> object:
        """Plot `compute()`, or values that it gave, as other torchmetrics do: (figure, axes)."""
        return self._plot(val, ax)

    def merge_state(self, incoming_state: "TorchMetric") -> None:  # type: ignore[override]
        """Add the rows of another TorchMetric."""
        self.stream.host += incoming_state.local
        self._note_update()

    def reset(self) -> None:
        """Forget all rows."""
        self._update_count, self._forward_cache, self._computed = 0, None, None
        self.stream = _Stream(self._template.empty())

    def _apply(self, fn: Callable[..., object], exclude_state: Sequence[str] = ()) -> Self:
        super()._apply(fn, exclude_state=["stream"])  # Counts follow the batches, and never cast.
        return self

    def __hash__(self) -> int:
        return id(self)

    def state_dict(self, destination: Any = None, prefix: str = "", keep_vars: bool = False) -> Any:
        """As in torchmetrics, rows are saved only after ``persistent(True)``."""
        state = torch.nn.Module.state_dict(
            self, destination=destination, prefix=prefix, keep_vars=keep_vars
        )
        if self._persistent["stream"]:
            shard = _padded(self.stream.gathered().to_bytes(), settings_of(self._template))
            key = prefix + _shard_key(_rank() or 0)
            state[key] = torch.frombuffer(bytearray(shard), dtype=torch.uint8)
        return state

    def _load_from_state_dict(
        self, state_dict: dict[str, Tensor], prefix: str, *arguments: Any
    ) -> None:
        pattern = re.compile(rf"{re.escape(prefix)}shard(?:_(\d+))?")
        first = int(state_dict.pop(f"{prefix}rank", 0))  # Format 1 named the rank beside its shard.
        found = [match for key in list(state_dict) if (match := pattern.fullmatch(key))]
        restored = {}
        for match in found:
            shard = state_dict.pop(match[0]).numpy(force=True).tobytes()
            restored[int(match[1] or first)] = self._template.empty() + from_bytes(shard)
        if restored:
            self.reset()
        # Every rank may load the checkpoint that one wrote, and only that one may keep the rows.
        if own := restored.get(_rank() or 0):
            self.stream, self._update_count = _Stream(own), int(own.count > 0)
        torch.nn.Module._load_from_state_dict(self, state_dict, prefix, *arguments)
