import array
import enum
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import streammetrics as sm
from tests.support import KINDS, assert_close, bin_of, binary, blank, draw, filled, grid_counts

Y, S = [0, 1, 0, 1, 1, 0], [0.125, 0.25, 0.5, 0.75, 1.0, 0.0]


class OnlyDLPack:
    def __init__(self, values):
        self.values = np.array(values)

    def __dlpack__(self, **keywords):
        return self.values.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.values.__dlpack_device__()


def unaligned(values):
    return np.frombuffer(b"\0" + np.array(values, float).tobytes(), offset=1)


CONTAINERS = {
    "tuple": tuple,
    "float16": lambda v: np.array(v, np.float16),
    "longdouble": lambda v: np.array(v, np.longdouble),
    "big-endian": lambda v: np.array(v, ">f4"),
    "strided": lambda v: np.repeat(v, 2)[::2],
    "reversed": lambda v: np.array(v[::-1])[::-1],
    "read-only": lambda v: np.frombuffer(np.array(v, float).tobytes()),
    "unaligned": unaligned,
    "column": lambda v: np.array(v)[:, None],
    "objects": lambda v: np.array([Decimal(x) for x in v]),
    "array module": lambda v: array.array("d", v),
    "masked array": np.ma.array,
    "pandas": pd.Series,
    "pandas nullable": lambda v: pd.Series(v).convert_dtypes(),
    "pandas on Arrow": lambda v: pd.Series(v, dtype="float64[pyarrow]"),
    "pandas category": lambda v: pd.Series(v, dtype="category"),
    "pandas frame": pd.DataFrame,
    "polars": pl.Series,
    "arrow": pa.array,
    "arrow chunks": lambda v: pa.chunked_array([v[:2], v[2:]]),
    "tensor": torch.tensor,
    "tensor with gradients": lambda v: torch.tensor(v, dtype=torch.float32, requires_grad=True),
    "list of tensors": lambda v: list(torch.tensor(v, dtype=torch.float32, requires_grad=True)),
    "half tensor": lambda v: torch.tensor(v).half(),
    "bfloat16 tensor": lambda v: torch.tensor(v).bfloat16(),
    "dlpack": OnlyDLPack,
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_containers(container):
    wrap = CONTAINERS[container]
    assert binary(wrap(Y), wrap(S)) == binary(Y, wrap(S)) == binary(Y, S)
    assert binary(Y, S, wrap(S), wrap(Y)) == binary(Y, S, S, Y)


@pytest.mark.parametrize("dtype", [bool, "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_integer_labels_and_scores(dtype):
    assert binary(np.array(Y, dtype), np.array(Y[::-1], dtype)) == binary(
        Y, np.array(Y[::-1], float)
    )


@pytest.mark.parametrize("scalar", [lambda x: x, np.float32, np.array, torch.tensor])
def test_one_row_at_a_time(scalar):
    m = sm.BinaryMetrics()
    for y, s in zip(Y, S, strict=True):
        m.update(scalar(y), scalar(s))
    assert m == binary(Y, S)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda s: s.tolist(),
        np.asfortranarray,
        pd.DataFrame,
        pl.DataFrame,
        lambda s: pl.Series(s.tolist()),
        lambda s: pd.Series(list(s)),
        lambda s: pa.array(s.tolist()),
        lambda s: pa.table(list(s.T), names=["x", "y", "z"]),
    ],
)
def test_score_matrices(wrap):
    y, s = draw("multiclass")
    assert filled(blank("multiclass"), y, wrap(s)) == filled(blank("multiclass"), y, s)


@pytest.mark.parametrize("kind", KINDS)
def test_single_rows_and_empty_batches(kind):
    y, s = draw(kind, 5)
    m = filled(blank(kind), [], [])
    m.update(y[:0], s[:0], sample_weight=[], mask=[])
    for row in zip(y.tolist(), s.tolist(), strict=True):
        m.update(*row)
    assert m == filled(blank(kind), y, s)


@pytest.mark.parametrize("wrap", [list, np.array, pd.Series, pd.Categorical, pl.Series, pa.array])
def test_named_labels(wrap):
    labels = wrap(["ham", "spam", "other", "spam", "spam", "?"])
    m = binary(labels, S, pos_label="spam", ignore_label="?")
    assert m.compute() == binary(Y[:5], S[:5]).compute()


@pytest.mark.parametrize(
    "labels",
    [
        ["a", None],
        ["a", np.nan],
        [1.0, np.nan],
        pd.Series([True, None], dtype="boolean"),
        pd.Series(["a", None], dtype="string"),
        pl.Series(["a", None]),
        pa.array([1, None]),
        pa.chunked_array([pa.array(["a", None]).dictionary_encode()]),
    ],
)
def test_a_missing_label_is_never_a_negative(labels):
    with pytest.raises(ValueError, match=r"y_true\[1\] is"):
        binary(labels, [0.1, 0.2], pos_label="a" if "'a'" in repr(list(labels)) else 1)


@pytest.mark.parametrize("dtype", ["u1", "i1", "i8", "f4", bool])
@pytest.mark.parametrize("ignored", [255, -1, 0.5, 2**70, "?"])
def test_an_ignored_label_is_never_confused_with_its_cast(dtype, ignored):
    labels = np.array([0, 1, -1] * 20).astype(dtype)
    m = binary(labels, np.linspace(0, 1, 60), ignore_label=ignored, on_invalid="skip")
    odd = labels[2].item()
    assert (m.count, m.skipped) == (60 if odd == 1 else 40, 0 if odd in (1, ignored) else 20)


def test_masked_entries_are_left_out():
    m = binary(np.ma.masked_equal([*Y, 9, 1], 9), np.ma.masked_invalid([*S, 0.5, np.nan]))
    assert m == binary(Y, S)


def test_masks_and_weights_follow_the_leading_axes():
    y, s = (a.reshape(3, 3, 3) for a in draw(rows=27))
    m = binary(y, s, [1.0, 2.0, 3.0], [True, False, True])
    assert m == binary(y[::2].ravel(), s[::2].ravel(), np.repeat([1.0, 3.0], 9))
    assert binary(y, s[:, None], 2) == binary(y, s, np.full(y.shape, 2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((Y[:4], [0.1, np.nan, 0.7, 0.9]), r"y_score\[1\] is nan.*on_invalid='skip'"),
        (([0, 1], [0.1, None]), r"y_score\[1\] is nan"),
        (([0, -1], [0.1, 0.2]), r"y_true\[1\] is -1.*pos_label"),
        (([0, 0.5], [0.1, 0.2]), r"y_true\[1\] is 0.5"),
        ((["0", "1"], [0.1, 0.2]), r"y_true\[0\] is '0'"),
        (([[0, 1], [1, 2]], np.ones((2, 2))), r"y_true\[1, 1\] is 2"),
        ((2, 0.5), r"y_true\[0\] is 2"),
        ((1, np.nan), r"y_score\[0\] is nan"),
        (([0, 7], [np.nan, 0.2]), r"y_score\[0\]"),
        (([0, 1], [0.1, 0.2], [1, -1]), r"sample_weight\[1\] is -1"),
        (([0, 1], [0.1, 0.2], [np.inf, 1]), r"sample_weight\[0\] is inf"),
        (([0, 1], [0.1, 0.2], [1]), "sample_weight has shape"),
        (([0, 1], [0.1, 0.2], None, [1, 1, 1]), "mask has shape"),
        (([0, 1], [0.1, 0.2], None, [True, None]), "mask is missing at position 1"),
        (([0, 1], [0.1]), r"\(2,\) and y_score \(1,\)"),
        ((np.ones((2, 3)), np.ones((3, 2))), "one score per label"),
        (([0, 1], np.ones((2, 2))), r"y_score\[:, 1\]"),
        (([0, 1], ["0.1", "0.2"]), "position 0 is str '0.1'"),
        (([0, 1], [1j, 2j]), "real numbers"),
        (([0, 1], [[1], [1, 2]]), "rectangular"),
    ],
)
def test_bad_binary_batches(arguments, message):
    with pytest.raises(ValueError, match=message):
        binary(*arguments)


@pytest.mark.parametrize(
    ("labels", "scores", "message"),
    [
        (["a", "x"], np.ones((2, 2)), r"y_true\[1\] is 'x'; expected one of the classes"),
        ([[1, 1], [0, 1]], np.ones((2, 2)), "one-hot"),
        (["a", "b"], [[1, 0], [0, np.nan]], r"y_score\[1, 1\] is nan"),
        (["a", "b"], np.ones((2, 3)), r"\(rows, 2\)"),
        (["a", "b"], [0.2, 0.8], r"\(rows, 2\)"),
    ],
)
def test_bad_multiclass_batches(labels, scores, message):
    with pytest.raises(ValueError, match=message):
        sm.MulticlassMetrics(["a", "b"]).update(labels, scores)


@given(st.sampled_from(KINDS), st.sampled_from([3, 200, 400_000]), st.integers(0, 2), st.data())
def test_a_bad_row_is_refused_with_its_batch_or_skipped_alone(kind, rows, spoiled, data):
    good = (*draw(kind, rows), np.ones(rows))
    y, s, w = bad = [a.copy() for a in good]
    row = data.draw(st.integers(0, rows - 1))
    bad[spoiled][row] = [9, np.nan, -1][spoiled]
    w = w if spoiled == 2 else None
    m = filled(blank(kind), *draw(kind, 10))
    before = m.to_bytes()
    with pytest.raises(ValueError, match=rf"\[{row}\b"):
        m.update(y, s, sample_weight=w)
    assert m.to_bytes() == before
    lenient = filled(blank(kind, on_invalid="skip"), y, s, sample_weight=w)
    assert lenient.skipped == 1
    others = np.arange(rows) != row
    assert_close(lenient, filled(blank(kind), *good[:2], sample_weight=w, mask=others))
    assert lenient.count == rows - 1


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("order", ["random", "sorted", "constant"])
def test_large_batches_on_threads(order, threads):
    y, s = draw(rows=2_500_003)
    s = {"random": s, "sorted": np.sort(s), "constant": s * 0 + 0.3}[order]
    w, mask = np.arange(len(y)) % 4.0, np.arange(len(y)) % 3 > 0
    sm.set_max_threads(threads)
    try:
        m, weighted = binary(y, s), binary(y, s, w, mask)
        with pytest.raises(ValueError, match=r"y_score\[2500001\]"):
            m.update(y, np.append(s[:-2], [np.nan, 0]))
    finally:
        sm.set_max_threads(None)
    cells = bin_of(m, s) + y * len(m.bins)
    np.testing.assert_array_equal(grid_counts(m).ravel(), np.bincount(cells, None, 2 * len(m.bins)))
    np.testing.assert_array_equal(
        grid_counts(weighted).ravel(), np.bincount(cells, w * mask, 2 * len(m.bins))
    )
    assert (m.count, weighted.count) == (len(y), mask.sum())


def test_enum_labels():
    Kind = enum.Enum("Kind", {"OK": "ok", "FRAUD": "fraud"})
    assert binary(list(Kind), [0.1, 0.9], pos_label=Kind.FRAUD).roc_auc() == 1
    assert filled(sm.MulticlassMetrics(Kind), list(Kind), np.eye(2))[Kind.OK].positives == 1
