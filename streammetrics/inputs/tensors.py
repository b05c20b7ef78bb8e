"""What is particular to torch's tensors. Nothing here imports torch before the user has."""

from collections.abc import Callable
from functools import cache
from typing import ParamSpec, TypeVar, cast

from streammetrics.inputs.arrays import Foreign
from streammetrics.inputs.binary_arrays import FLOATS, LABELS
from streammetrics.runtime.aliases import Dtype, Memory

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_is_compiling: Callable[[], bool] | None = None  # Known once a tensor has come.


def is_traced(scores: Foreign) -> bool:
    """Whether `torch.compile` is tracing an update, whose NumPy calls it would make its own."""
    global _is_compiling
    if _is_compiling is None:
        if not hasattr(type(scores), "__torch_function__"):
            return False
        import torch  # Tracing `sys.modules` fails while another thread imports.

        _is_compiling = torch.compiler.is_dynamo_compiling
    return _is_compiling()


def untraced(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Counting is no tensor graph, so `torch.compile` is to step out of its own for it."""
    import torch

    return cast(Callable[_Arguments, _Result], torch.compiler.disable(function))


@cache
def _dtypes(of_labels: object, of_scores: object) -> tuple[Dtype, Dtype] | None:
    labels = [dtype for dtype in LABELS if f"torch.{dtype}" == str(of_labels)]
    scores = [dtype for dtype in FLOATS if f"torch.{dtype}" == str(of_scores)]
    return (labels[0], scores[0]) if labels and scores else None


def by_address(
    labels: Foreign, scores: Foreign
) -> tuple[Memory, Memory, None, None, None, int, Dtype] | None:
    """The arguments of `Holder.add_in_one_call`, good only while the caller holds the tensors.

    Making two arrays of a small batch takes as long as counting it. None unless both are flat
    tensors of one length, which the kernels can read as they lie.
    """
    kind = type(scores)
    if not (type(labels) is kind and kind.__name__ == "Tensor" and kind.__module__ == "torch"):
        return None
    try:
        if not (
            labels.stride() == scores.stride() == (1,)
            and type(rows := scores.numel()) is int  # It is a tensor under `torch.jit.trace`.
            and labels.numel() == rows
            and labels.is_cpu
            and scores.is_cpu
            and not (labels.is_neg() or scores.is_neg())
            and (label_at := labels.data_ptr())
            and (score_at := scores.data_ptr())
            and (dtypes := _dtypes(labels.dtype, scores.dtype))
        ):
            return None
    except RuntimeError:  # It has no plain memory of its own, as within `vmap`.
        return None
    of_labels, dtype = dtypes
    if label_at % of_labels.itemsize or score_at % dtype.itemsize:
        return None
    return (label_at, rows, of_labels), (score_at, rows, dtype), None, None, None, rows, dtype
