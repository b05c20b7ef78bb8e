"""Input that would give a plausible wrong number. Each test follows the remedy that it is given."""

import re

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn import metrics as sk

import streammetrics as sm
from tests.support import binary, blank, draw, filled

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
Y = [0, 0, 1, 1]


def advised(message, pattern, **names):
    return eval(re.search(pattern, str(message))[1], names)


@pytest.mark.parametrize("update", [binary, lambda y, s: filled(sm.Window(blank("binary")), y, s)])
def test_two_columns_are_not_taken_for_twice_the_rows_in_silence(update):
    p = np.array([0.1, 0.2, 0.3, 0.4, 0.25])
    y_true, y_score = np.eye(2)[[0, 0, 0, 0, 1]], np.c_[1 - p, p]
    with pytest.raises(ValueError, match="one-hot") as error:
        update(y_true, y_score)
    said = re.search("Pass (.*?) and (.*?);", str(error.value)).groups()
    assert (
        binary(*(eval(text, {"y_true": y_true, "y_score": y_score}) for text in said)).roc_auc()
        == 0.5
    )
    assert update(y_true.ravel(), y_score.ravel()).count == 10


def test_other_one_hot_layouts_are_refused_and_images_are_not():
    y, s = draw("multiclass")
    with pytest.raises(ValueError, match="Use MulticlassMetrics"):
        binary(np.eye(3)[y], s)
    masks = np.moveaxis(np.eye(2)[y[:100].reshape(4, 5, 5) % 2], -1, 1)
    with pytest.raises(ValueError, match=r"y_score\[:, 1\] - y_score\[:, 0\]"):
        binary(masks, masks * 7 - 2)
    binary(*draw("multilabel"))


@pytest.mark.parametrize(
    "y_score", [[[5, 4], [3, 2.5], [-2, 0], [-1, 2]], [[0.9, 0.1], [0.8, 0.2], [0.3, 0.7], [0, 1]]]
)
def test_the_remedy_for_two_score_columns_ranks_the_rows(y_score):
    with pytest.raises(ValueError, match="two score columns") as error:
        binary(Y, y_score)
    assert binary(Y, advised(error.value, "pass (.*)", y_score=np.array(y_score))).roc_auc() == 1


@pytest.mark.parametrize("classes", [2, 3])
def test_a_small_batch_of_one_hot_labels_and_logits_is_refused(classes):
    hot = np.eye(classes)[np.arange(16) % classes]
    with pytest.raises(ValueError, match="one-hot"):
        binary(hot, 5 * hot - 1)


def test_a_rare_misspelt_positive_and_an_index_that_is_not_a_reordering():
    for pos_label, labels in [("Yes", ["no"] * 1500 + ["yes"]), ("positive", ["neg", "pos"])]:
        with pytest.raises(ValueError, match="matches none"):
            binary(labels, np.ones(len(labels)), pos_label=pos_label)
    assert binary(pd.Series(Y, index=[0, 0, 1, 1]), pd.Series(range(4))).roc_auc() == 1
    assert binary(pd.Series(Y), pd.Series(range(4), index=[0, 0, 1, 1])).roc_auc() == 1


@pytest.mark.parametrize("curves", [True, False])
def test_scores_are_never_advised_or_taken_to_be_classes(curves):
    y, s = draw("multiclass", 300)
    hot, top = np.eye(3, dtype=int)[y], np.eye(3, dtype=int)[s.argmax(1)]
    hot[0] = 0
    m = filled(blank("multiclass", curves=curves), hot, top, mask=np.arange(300) > 0)
    assert (m.count, m.accuracy()) == (299, np.mean(s.argmax(1)[1:] == y[1:]))
    for scores in (s, top):
        with pytest.raises(ValueError, match="set class_axis=-1"):
            m.update(hot.reshape(10, 30, 3), scores.reshape(10, 30, 3))
    with pytest.raises(ValueError, match="use BinaryMetrics"):
        sm.MulticlassMetrics(2, curves=curves, on_invalid="skip").update(*draw())


def test_soft_labels():
    y, s = np.array([0, 0.3, 0.9, 1]), [0.1, 0.2, 0.8, 0.9]
    with pytest.raises(ValueError, match="soft labels.*sample_weight=1 - y_true") as error:
        binary(y, s)
    assert "pos_label" not in str(error.value)
    assert filled(binary([1] * 4, s, y), [0] * 4, s, sample_weight=1 - y).positives == approx(2.2)
    with pytest.raises(ValueError, match="soft labels, pass their argmax"):
        blank("multiclass").update([[0.2, 0.7, 0.1]], [[0.1, 0.8, 0.1]])


@pytest.mark.parametrize(
    ("labels", "cause", "rows"),
    [
        ([0, 2, 0, 1, 1], "third class.*(ignore_label=2)", 4),
        ([0, 0, -100, 1, 1], "set (ignore_label=-100)", 4),
        ([-1, -1, -1, 1, 1], "set (pos_label=1)", 5),
    ],
)
def test_the_remedy_for_other_labels(labels, cause, rows):
    with pytest.raises(ValueError, match=cause) as error:
        binary(labels, range(5))
    m = binary(labels, range(5), **eval(f"dict({re.search(cause, str(error.value))[1]})"))
    assert (m.roc_auc(), m.count) == (1, rows)


@pytest.mark.parametrize(
    ("pos_label", "labels"), [("1", Y), ("Yes", ["no", "no", "yes", "yes"]), (1, list("0011"))]
)
def test_a_positive_label_that_never_matches(pos_label, labels):
    with pytest.raises(ValueError, match=re.escape(repr(labels[1:3]))):
        binary(labels, range(4), pos_label=pos_label)
    with pytest.raises(ValueError, match="matches none"):
        binary(labels[-1], 0.5, pos_label=pos_label)
    assert binary(labels, range(4), pos_label=labels[-1]).roc_auc() == 1
    assert binary(labels[:2], range(2), pos_label=labels[-1]).count == 2


def test_pandas_rows_out_of_line():
    y_true, y_score = pd.Series(Y), pd.Series([0.9, 0.8, 0.2, 0.1], index=[3, 2, 1, 0])
    with pytest.raises(ValueError, match="another order") as error:
        binary(y_true, y_score)
    in_line = advised(error.value, "pass (.*?), and", y_true=y_true, y_score=y_score)
    assert binary(y_true, in_line).roc_auc() == 1
    assert binary(y_true, y_score.set_axis(range(10, 14))).roc_auc() == 0
    for update in (
        lambda: binary(Y, in_line, y_score),
        lambda: filled(sm.Segments(blank("binary")), y_true, in_line, key=y_score),
        lambda: filled(sm.Window(blank("binary")), y_true, in_line, time=y_score),
        lambda: filled(sm.MulticlassMetrics(2), y_true, pd.concat([y_score] * 2, axis=1)),
    ):
        with pytest.raises(ValueError, match="another order"):
            update()


def test_named_columns_pair_by_name():
    y_true = pd.DataFrame({"a": Y, "b": Y[::-1]})
    y_score = y_true[["b", "a"]] * 0.5
    for labels in (2, ["a", "b"], ["b", "a"]):
        assert filled(sm.MultilabelMetrics(labels), y_true, y_score).roc_auc() == 1
    assert binary(y_true[:3] * [1, 0], y_score[:3] * [0, 1]).roc_auc() == 1
    assert filled(sm.MulticlassMetrics(["a", "b"]), list("bbaa"), y_score).accuracy() == 1


@pytest.mark.parametrize(("a", "b"), [([0.05], [0.06]), ([0.05], []), ([0.1, 0.2], [0.2, 0.1])])
def test_a_threshold_that_vanishes_in_a_merge(a, b):
    a, b = (binary(*draw(), thresholds=thresholds) for thresholds in (a, b))
    with pytest.warns(UserWarning, match="reads rates at") as caught:
        total = a + b
    assert f"at {total.compute()['threshold']} " in str(caught[0].message)
    assert (a + a).thresholds == a.thresholds


def test_large_integer_scores():
    pair, scores = np.array([[2**60, 2**60 + 1]]), 2**60 + np.arange(4)
    assert filled(sm.MulticlassMetrics(2, curves=False), [1], pair).accuracy() == 1
    for m, *rows in [
        (sm.MulticlassMetrics(2), [1], pair),
        (blank("binary"), Y, scores),
        (blank("binary"), Y, scores.tolist()),
    ]:
        with pytest.raises(ValueError, match="Subtract a common offset"):
            m.update(*rows)
    assert binary(Y, scores - 2**60).roc_auc() == 1


def test_predicted_classes_name_their_remedy():
    y, s = draw("multiclass")
    with pytest.raises(ValueError, match="set curves=False"):
        blank("multiclass").update(y, s.argmax(1))
    m = filled(blank("multiclass", curves=False), y, s.argmax(1))
    assert m.accuracy() == sk.accuracy_score(y, s.argmax(1))
