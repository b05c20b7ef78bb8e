"""PyTorch: merging across ranks, and a `torchmetrics.Metric` for Lightning."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Self, SupportsIndex, TypeVar

from streammetrics.accumulators.base import Metrics, Statistic, read
from streammetrics.accumulators.mergeable import Mergeable, holder_of, settings_of
from streammetrics.accumulators.stored import from_bytes
from streammetrics.aliases import Numbers
from streammetrics.extras import needs_extra
from streammetrics.inputs.settings import mismatch
from streammetrics.readouts import catalog

with needs_extra("torch"):
    import torch
    import torchmetrics
    from torch import Tensor, distributed
    from torch.distributed import ProcessGroup

    from streammetrics.integrations.device_counts import DeviceCounts

__all__ = ["TorchMetric", "all_reduce"]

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


class _Stream(list[Tensor]):
    """A rank's rows: an accumulator on the host, and counts that wait on devices.

    `MetricCollection` lets members share a state if it is a list of equal tensors. So this one
    lists a digest of its settings and counts, and only equal streams are ever shared.
    """

    def __init__(self, host: Metrics, faults: list[str] | None = None) -> None:
        self.host, self.faults = host, faults or []
        self.devices: dict[torch.device, DeviceCounts] = {}
        self.owner: object = None

    def update_on_device(
        self, target: Tensor, preds: Tensor, weights: Numbers | None, mask: Numbers | None
    ) -> None:
        if preds.device not in self.devices:
            self.devices[preds.device] = DeviceCounts(settings_of(self.host), preds.device)
        self.devices[preds.device].update(target, preds, weights, mask)

    def gathered(self) -> Metrics:
        for device, counts in list(self.devices.items()):
            tally, faults = counts.to_host()
            taken = partial(self.devices.pop, device), partial(self.faults.extend, faults)
            holder_of(self.host).change(lambda state: state + tally, *taken)  # noqa: B023
        return self.host

    def checked(self) -> Metrics:
        host = self.gathered()
        if self.faults:
            causes, self.faults = "; ".join(self.faults), []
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
        readout: A key of `compute()`, a name such as "iou" or "brier", or a function of the
            accumulator.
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
            known = catalog.named(readout, settings_of(template).task.name)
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
        """Count a batch. On an accelerator it is binned there, and a bad one raises at a read.

        With ``exact=True`` it is copied to the host instead, which waits for the device.
        """
        if getattr(preds, "is_cpu", True) or settings_of(self._template).exact:
            self.stream.host.update(target, preds, sample_weight=sample_weight, mask=mask)
        else:
            self.stream.update_on_device(target, preds, sample_weight, mask)
        self._note_update()

    def forward(
        self,
        preds: Tensor,
        target: Tensor,
        sample_weight: Numbers | None = None,
        mask: Numbers | None = None,
    ) -> Tensor:
        """Count a batch and return its own value, which needs the batch on the host."""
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
        dtype = torch.float32 if self.device.type == "mps" else torch.float64
        return torch.tensor(read(metrics, self._readout), dtype=dtype, device=self.device)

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
            shard = bytearray(self.stream.gathered().to_bytes())
            state[f"{prefix}shard"] = torch.frombuffer(shard, dtype=torch.uint8)
            state[f"{prefix}rank"] = torch.tensor(_rank() or 0)
        return state

    def _load_from_state_dict(
        self, state_dict: dict[str, Tensor], prefix: str, *arguments: Any
    ) -> None:
        if f"{prefix}shard" in state_dict:
            shard, rank = state_dict.pop(f"{prefix}shard"), state_dict.pop(f"{prefix}rank")
            restored = self._template.empty()
            restored += from_bytes(shard.numpy(force=True).tobytes())
            self.reset()
            # Every rank loads the checkpoint that one wrote, and only that one may keep the rows.
            if rank == (_rank() or 0):
                self.stream, self._update_count = _Stream(restored), int(restored.count > 0)
        torch.nn.Module._load_from_state_dict(self, state_dict, prefix, *arguments)
