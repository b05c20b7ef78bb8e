"""Binary batches of tensors by address: two arrays of a small one take as long as counting it."""

import sys
from functools import cache

from streammetrics.inputs.arrays import Foreign
from streammetrics.inputs.binary_arrays import FLOATS, LABELS
from streammetrics.runtime.aliases import Dtype, Memory


@cache
def _dtypes(of_labels: object, of_scores: object) -> tuple[Dtype, Dtype] | None:
    labels = [dtype for dtype in LABELS if f"torch.{dtype}" == str(of_labels)]
    scores = [dtype for dtype in FLOATS if f"torch.{dtype}" == str(of_scores)]
    return (labels[0], scores[0]) if labels and scores else None


def by_address(
    labels: Foreign, scores: Foreign
) -> tuple[Memory, Memory, None, None, None, int, Dtype] | None:
    """The arguments of `Holder.add_in_one_call`, good only while the caller holds the tensors.

    None unless both are flat tensors of one length, which the kernels can read as they lie.
    """
    torch = sys.modules.get("torch")
    if not (torch and type(labels) is type(scores) is torch.Tensor):
        return None
    try:
        if not (
            labels.stride() == scores.stride() == (1,)
            and labels.numel() == (rows := scores.numel())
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
