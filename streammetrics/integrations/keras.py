"""Keras 3: a metric for ``model.compile(metrics=...)``, on TensorFlow, JAX and torch."""

from __future__ import annotations

import base64
import dataclasses
from collections.abc import Callable
from typing import Self

import numpy as np

from streammetrics.accumulators.base import Metrics, Statistic, declaring, read
from streammetrics.accumulators.mergeable import like, settings_of
from streammetrics.accumulators.stored import from_bytes
from streammetrics.inputs.arrays import Foreign
from streammetrics.readouts import naming
from streammetrics.runtime.aliases import Json
from streammetrics.runtime.extras import needs_extra
from streammetrics.stores.tally import Tally

with needs_extra("keras"):
    import keras

__all__ = ["KerasMetric"]


class _MaskOf(keras.layers.Layer):  # type: ignore[misc]
    """A layer's `mask` argument is the one public way to a tensor's mask."""

    def call(self, inputs: Foreign, mask: Foreign = None) -> list[Foreign]:
        return [] if mask is None else [mask]

    def compute_mask(self, inputs: Foreign, previous_mask: Foreign) -> None:
        """Without this, Keras warns that the layer loses the mask."""


_mask_of = _MaskOf(autocast=False, name="streammetrics_mask")


def _in_tensorflow(work: Callable[..., np.float32], tensors: tuple[Foreign, ...]) -> Foreign:
    import tensorflow as tf

    if tf.__internal__.get_enclosing_xla_context():
        raise ValueError(
            "XLA cannot call KerasMetric on TensorFlow; compile with jit_compile=False"
        )

    def with_arrays(*arrays: Foreign) -> np.float32:
        given = iter(arrays)
        return work(*(tensor if tensor is None else next(given) for tensor in tensors))

    present = [tensor for tensor in tensors if tensor is not None]
    return tf.ensure_shape(tf.numpy_function(with_arrays, present, tf.float32), ())


@keras.saving.register_keras_serializable(package="streammetrics")
class KerasMetric(keras.metrics.Metric):  # type: ignore[misc]
    """One read-out of an accumulator, as a Keras metric.

    A compiled step hands each batch to an ordinary accumulator on the host, so the result is as
    exact as any other. Classes are on the last axis, as in Keras, unless the template says.

    Args:
        template: The accumulator whose settings to use.
        readout: A name such as "roc_auc" or "fpr@tpr=0.95", or a function of the accumulator.
        name: The key in Keras' logs; by default, the read-out's name.

    >>> from streammetrics import BinaryMetrics
    >>> auc = KerasMetric(BinaryMetrics())
    >>> auc.update_state([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> float(auc.result())
    0.75
    """

    def __init__(
        self, template: Metrics, readout: Statistic = "roc_auc", name: str | None = None
    ) -> None:
        if not isinstance(template, Metrics):
            raise TypeError(
                "template must be BinaryMetrics, MulticlassMetrics or MultilabelMetrics; "
                f"got {template!r:.100}"
            )
        if keras.backend.backend() not in ("tensorflow", "jax", "torch"):
            raise ValueError(
                f"KerasMetric runs on TensorFlow, JAX and torch, not on {keras.backend.backend()}"
                ". Set KERAS_BACKEND, or update an accumulator from a callback"
            )
        settings = settings_of(declaring(template, readout))
        if settings.task.columns and settings.task.class_axis is None:
            settings = dataclasses.replace(
                settings, task=dataclasses.replace(settings.task, class_axis=-1)
            )
        if not callable(readout):
            read(template.empty(), readout)  # Fail now, and not inside a compiled step.
        super().__init__(name=name or str(getattr(readout, "__name__", readout)), dtype="float32")
        self._counted, self._readout = like(template, Tally.empty(settings)), readout
        up = (
            None
            if callable(readout)
            else naming.named(readout, settings.task.form).higher_is_better
        )
        if up is not None:  # Callbacks look here for which way is better, and nowhere else.
            self._direction = "up" if up else "down"

    @property
    def local(self) -> Metrics:
        """The accumulator of the rows since the last reset, for curves and any other read-out."""
        if keras.backend.backend() == "jax":
            import jax

            jax.effects_barrier()  # Steps that were dispatched may not have reached the host yet.
        return self._counted

    def _on_host(self, work: Callable[..., np.float32], *tensors: Foreign) -> Foreign:
        if keras.backend.backend() == "torch":
            import torch

            return torch.as_tensor(torch.compiler.disable(work)(*tensors))
        if keras.backend.backend() == "tensorflow":
            return _in_tensorflow(work, tensors)
        import jax
        from jax.experimental import io_callback

        # Several devices allow no order. Then only the progress bar's value can lag.
        ordered = keras.distribution.distribution() is None
        return io_callback(work, jax.ShapeDtypeStruct((), np.float32), *tensors, ordered=ordered)

    def _count(
        self, y_true: Foreign, y_pred: Foreign, weight: Foreign, mask: Foreign
    ) -> np.float32:
        self._counted.update(y_true, y_pred, sample_weight=weight, mask=mask)
        return np.float32(0)

    def _value(self) -> np.float32:
        return np.float32(read(self._counted, self._readout))

    def update_state(self, y_true: Foreign, y_pred: Foreign, sample_weight: Foreign = None) -> None:
        """Count a batch, less the rows that a Keras mask marks as padding.

        Args:
            y_true: The labels, shaped as for the template.
            y_pred: The scores, shaped as its `y_score`.
            sample_weight: As for the template.
        """
        masks = _mask_of(y_pred) if keras.ops.is_tensor(y_pred) else []
        given = y_true, y_pred, sample_weight, next(iter(masks), None)
        tensors = [
            t if t is None else keras.ops.stop_gradient(keras.ops.convert_to_tensor(t))
            for t in given
        ]
        if not getattr(tensors[1], "is_meta", False):  # Keras builds on tensors without values.
            self._on_host(self._count, *tensors)

    def result(self) -> Foreign:
        """The read-out of the rows since the last reset."""
        return self._on_host(self._value)

    def reset_state(self) -> None:
        """Forget all rows.

        >>> from streammetrics import BinaryMetrics
        >>> auc = KerasMetric(BinaryMetrics())
        >>> auc.update_state([0, 1], [0.2, 0.9])
        >>> auc.reset_state()
        >>> auc.local.count
        0
        """
        self.local.reset()

    def get_config(self) -> Json:
        """The settings, for saving a model. The read-out must be a name."""
        if callable(self._readout):
            raise ValueError("a model can be saved only if each KerasMetric's readout is a name")
        shard = base64.b64encode(self._counted.empty().to_bytes()).decode()
        return {"template": shard, "readout": self._readout, "name": self.name}

    @classmethod
    def from_config(cls, config: Json) -> Self:
        """Rebuild a metric, without its rows, from the `config` that `get_config` gave.

        >>> from streammetrics import BinaryMetrics
        >>> KerasMetric.from_config(KerasMetric(BinaryMetrics(), "f1").get_config()).name
        'f1'
        """
        template = from_bytes(base64.b64decode(config["template"]))
        return cls(template, config["readout"], config["name"])
