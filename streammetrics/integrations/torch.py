"""PyTorch: merging across ranks, and a `torchmetrics.Metric` for Lightning."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

from streammetrics.accumulators.base import Metrics, Statistic, declaring, evaluated
from streammetrics.accumulators.mergeable import Mergeable, settings_of
from streammetrics.accumulators.segments import Segments
from streammetrics.accumulators.stored import from_bytes
from streammetrics.inputs.settings import mismatch
from streammetrics.inputs.tensors import untraced
from streammetrics.integrations.checkpoints import padded, shard_key
from streammetrics.readouts import naming
from streammetrics.runtime.aliases import Labels, Numbers
from streammetrics.runtime.extras import needs_extra

with needs_extra("torch"):
    import torch
    import torchmetrics
    from torch import Tensor, distributed
    from torch.distributed import ProcessGroup
    from torchmetrics.utilities.plot import plot_single_or_multi_val

    from streammetrics.integrations.device_counts import real_on
    from streammetrics.integrations.torch_stream import Counted, Stream

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from torch.distributed.checkpoint.planner import LoadPlan, LoadPlanner

__all__ = ["TorchMetric", "all_reduce", "checkpoint_planner"]

_Stream = Stream  # Pickles of format 1 look for it here.
_State = TypeVar("_State", bound=Mergeable)


def _rank(group: ProcessGroup | None = None) -> int | None:
    """None without a process group, or outside this one."""
    running = distributed.is_available() and distributed.is_initialized()
    return rank if running and (rank := distributed.get_rank(group)) >= 0 else None


def all_reduce(metrics: _State, group: ProcessGroup | None = None) -> _State:
    """Return a new accumulator of every rank's rows. Every rank of `group` must call it.

    The local one is left alone, so a second call counts nothing twice. Without a process group
    the result is a copy. On NCCL, call ``torch.cuda.set_device`` first.

    Args:
        metrics: This rank's accumulator, Window, Decay or Segments.
        group: The process group; by default, all ranks.

    >>> from streammetrics import BinaryMetrics
    >>> local = BinaryMetrics()
    >>> local.update([0, 1], [0.2, 0.9])
    >>> all_reduce(local).count
    2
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


def _update(
    counted: Counted,
    preds: Tensor,
    target: Tensor,
    weights: Numbers | None,
    mask: Numbers | None,
    key: Labels | None,
) -> None:
    if not isinstance(counted, Segments):
        return counted.update(target, preds, sample_weight=weights, mask=mask)
    if key is None:
        raise TypeError("a TorchMetric of Segments needs key=, with each row's segment")
    return counted.update(target, preds, key=key, sample_weight=weights, mask=mask)


def checkpoint_planner() -> LoadPlanner:
    """Return a planner for `torch.distributed.checkpoint.load` that takes shards of any size.

    >>> from torch.distributed import checkpoint
    >>> from streammetrics import BinaryMetrics
    >>> saved, restored = (TorchMetric(BinaryMetrics(exact=True)) for _ in range(2))
    >>> saved.persistent(True)
    >>> restored.persistent(True)
    >>> saved.update(torch.tensor([0.2, 0.9]), torch.tensor([0, 1]))
    >>> _ = checkpoint.save(saved.state_dict(), checkpoint_id="step-1")
    >>> state = restored.state_dict()
    >>> checkpoint.load(state, checkpoint_id="step-1", planner=checkpoint_planner())
    >>> _ = restored.load_state_dict(state)
    >>> restored.local.count
    2
    """
    from torch.distributed.checkpoint.default_planner import DefaultLoadPlanner
    from torch.distributed.checkpoint.metadata import TensorStorageMetadata

    class ShardPlanner(DefaultLoadPlanner):
        def create_local_plan(self) -> LoadPlan:
            stored = self.metadata.state_dict_metadata if self.metadata else {}
            for key, tensor in self.state_dict.items():
                found = stored.get(key)
                is_shard = (
                    re.search(r"(^|\.)shard(_\d+)?$", key)
                    and getattr(tensor, "dtype", None) is torch.uint8
                )
                if is_shard and isinstance(found, TensorStorageMetadata):
                    tensor.set_(torch.empty(found.size, dtype=torch.uint8))
            return super().create_local_plan()

    return ShardPlanner()


class TorchMetric(torchmetrics.Metric):
    """One read-out of an accumulator, as a torchmetrics metric.

    Args:
        template: The accumulator whose settings to use; or `Segments` of one, for the read-out's
            mean over the `key` of each update, such as per-user AUC.
        readout: A name such as "roc_auc", "fpr@tpr=0.95" or, for a value per class,
            "f1@average=none"; or a function of the accumulator or the `Segments`.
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
    stream: Stream

    def __init__(self, template: Counted, readout: Statistic = "roc_auc", **kwargs: object) -> None:
        if not isinstance(
            template.overflow if isinstance(template, Segments) else template, Metrics
        ):
            raise TypeError(
                "template must be BinaryMetrics, MulticlassMetrics or MultilabelMetrics, or "
                f"Segments of one; got {template!r:.100}"
            )
        super().__init__(**kwargs)
        self._template, self._readout = declaring(template, readout), readout
        if not callable(readout):
            known = naming.named(readout, settings_of(template).task.form)
            self.__dict__["higher_is_better"] = known.higher_is_better
        self.add_state("stream", [])
        self._token, self._is_persistent = object(), False
        self._unwrap()
        self.reset()

    def _unwrap(self) -> None:
        """Metric wraps `update`, which would double its time, and `compute`, whose cached value on
        one rank would leave the others waiting."""
        for name in ("update", "compute"):
            vars(self).pop(name, None)

    def __setstate__(self, state: dict[str, object]) -> None:
        stored = cast(dict[str, bool], state.get("_persistent", {}))  # As formats 1 and 2 have it.
        super().__setstate__({"_is_persistent": stored.get("stream", False)} | state)
        self._unwrap()

    def persistent(self, mode: bool = False) -> None:
        """Set by `mode` whether `state_dict` holds this rank's rows."""
        self._is_persistent = mode

    @property
    def update_count(self) -> int:
        """The number of batches since the last reset.

        >>> from streammetrics import BinaryMetrics
        >>> auc = TorchMetric(BinaryMetrics())
        >>> auc.update_count, auc.update_called
        (0, False)
        """
        return self.stream.batches

    @property
    def update_called(self) -> bool:
        """Whether there has been any."""
        return self.stream.batches > 0

    def _note_update(self) -> None:
        self.stream.batches += 1
        self.stream.owner = self.stream.owner or self._token

    def update(
        self,
        preds: Tensor,
        target: Tensor,
        sample_weight: Numbers | None = None,
        mask: Numbers | None = None,
        key: Labels | None = None,
    ) -> None:
        """Count a batch. On an accelerator this does not wait, and a bad batch raises at a read.

        Args:
            preds: The scores, shaped as the template's `y_score`. They come first, as in
                torchmetrics.
            target: The labels, shaped as its `y_true`.
            sample_weight: As for the template.
            mask: As for the template.
            key: For `Segments`, whose batches are counted on the host. Other templates ignore
                it, so that they can share a collection.
        """
        if torch.compiler.is_compiling():
            return untraced(TorchMetric.update)(self, preds, target, sample_weight, mask, key)
        if isinstance(host := self.stream.host, Segments):
            _update(host, preds, target, sample_weight, mask, key)
        elif getattr(preds, "is_cpu", True):
            host.update(target, preds, sample_weight=sample_weight, mask=mask)
        else:
            self.stream.add(target, preds, sample_weight, mask)
        return self._note_update()

    def forward(
        self,
        preds: Tensor,
        target: Tensor,
        sample_weight: Numbers | None = None,
        mask: Numbers | None = None,
        key: Labels | None = None,
    ) -> Tensor:
        """Count a batch and return its own value, which needs the batch on the host.

        Calling the metric does this. `preds`, `target`, `sample_weight`, `mask` and `key` are as
        for `update`.

        >>> from streammetrics import BinaryMetrics
        >>> auc = TorchMetric(BinaryMetrics())
        >>> auc.forward(torch.tensor([0.2, 0.9]), torch.tensor([0, 1])).item()
        1.0
        """
        if torch.compiler.is_compiling():
            return untraced(TorchMetric.forward)(self, preds, target, sample_weight, mask, key)
        batch = self._template.empty()
        _update(batch, preds, target, sample_weight, mask, key)
        value = self._value(
            all_reduce(batch, self.process_group) if self.dist_sync_on_step else batch
        )
        if self.stream.owner in (None, self._token):  # A collection calls all that share it.
            self._note_update()
            _update(self.stream.host, preds, target, sample_weight, mask, key)
        self._forward_cache = value  # type: ignore[assignment]  # Lightning logs this.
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
        return self._value(self.reduced() if self.sync_on_compute else self.local)

    def _value(self, metrics: Counted) -> Tensor:
        readout = self._readout
        if isinstance(metrics, Segments):
            value = readout(metrics) if callable(readout) else metrics.mean(readout)
        else:
            value = evaluated(metrics, readout)
        return torch.as_tensor(value, dtype=real_on(self.device), device=self.device)

    def plot(self, val: Tensor | Sequence[Tensor] | None = None, ax: Axes | None = None) -> object:
        """Plot values as other torchmetrics do, and return (figure, axes).

        Args:
            val: One result of `compute()`, or a list of them; by default, the present one.
            ax: Where to draw; by default, a new figure.

        >>> from matplotlib.figure import Figure
        >>> from streammetrics import BinaryMetrics
        >>> epochs = [torch.tensor(0.7), torch.tensor(0.8)]
        >>> figure, ax = TorchMetric(BinaryMetrics()).plot(epochs, Figure().subplots())
        """
        shown = self.compute() if val is None else val
        return plot_single_or_multi_val(
            shown, ax=ax, higher_is_better=self.higher_is_better, name=type(self).__name__
        )

    def merge_state(self, incoming_state: TorchMetric) -> None:  # type: ignore[override]
        """Add the rows of `incoming_state`, another TorchMetric.

        >>> from streammetrics import BinaryMetrics
        >>> total, part = TorchMetric(BinaryMetrics()), TorchMetric(BinaryMetrics())
        >>> part.update(torch.tensor([0.2, 0.9]), torch.tensor([0, 1]))
        >>> total.merge_state(part)
        >>> part.reset()
        >>> total.reduced().count, part.reduced().count
        (2, 0)
        """
        self.stream.host += incoming_state.local
        self._note_update()

    def reset(self) -> None:
        """Forget all rows."""
        super().reset()
        self.stream = Stream(self._template.empty())

    def _apply(self, fn: Callable[..., object], exclude_state: Sequence[str] = ()) -> Self:
        super()._apply(fn, exclude_state=["stream"])  # Counts follow the batches, and never cast.
        return self

    def __hash__(self) -> int:
        return id(self)

    def state_dict(self, destination: Any = None, prefix: str = "", keep_vars: bool = False) -> Any:
        """Return this rank's rows as a tensor of bytes, but only after ``persistent(True)``.

        `destination`, `prefix` and `keep_vars` are as for any `torch.nn.Module`.

        >>> from streammetrics import BinaryMetrics
        >>> auc = TorchMetric(BinaryMetrics())
        >>> auc.persistent(True)
        >>> list(auc.state_dict())
        ['shard']
        """
        state = torch.nn.Module.state_dict(
            self, destination=destination, prefix=prefix, keep_vars=keep_vars
        )
        if self._is_persistent:
            shard = padded(self.stream.gathered().to_bytes(), settings_of(self._template))
            key = prefix + shard_key(_rank() or 0)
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
        if restored:  # An older checkpoint may lack a threshold, and all ranks must agree.
            self.reset()
            self.stream = Stream(next(iter(restored.values())).empty())
        # Every rank may load the checkpoint that one wrote, and only that one may keep the rows.
        if own := restored.get(_rank() or 0):
            self.stream = Stream(own)
        torch.nn.Module._load_from_state_dict(self, state_dict, prefix, *arguments)
