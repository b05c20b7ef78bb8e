"""`score`, and the members that a modelling job needs beside the usual ones."""

import itertools
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from pytest import approx
from scipy.special import expit, logit
from sklearn import metrics as sk
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

import streammetrics as sm
from streammetrics.readouts import catalog
from tests.command_line import run, write  # noqa: F401
from tests.oracles import oracle
from tests.support import KINDS, ROOT, binary, blank, draw, filled

# ruff: noqa: F811
PETS = np.array(["cat", "dog", "fox"])


@pytest.mark.parametrize(
    "wrap", [np.asarray, np.ndarray.tolist, torch.tensor, pd.DataFrame, pl.DataFrame]
)
@pytest.mark.parametrize("kind", KINDS)
def test_the_shapes_tell_the_task(kind, wrap):
    y, s = draw(kind)
    w, more = np.arange(len(y)) % 5, {"multi_class": "ovr"}
    assert sm.score(wrap(y), wrap(s)) == approx(sk.roc_auc_score(y, s, **more), abs=1e-12)
    weighted = sk.roc_auc_score(y, s, sample_weight=w, **more)
    assert sm.score(wrap(y), wrap(s), sample_weight=w) == approx(weighted, abs=1e-12)


def test_it_is_exact_beyond_the_usual_budget():
    y, s = draw(rows=200_000)
    expected = {"auc": sk.roc_auc_score(y, s), "f1": sk.f1_score(y, s >= 0.61)}
    names = {"auc": "roc_auc", "f1": "f1@threshold=0.61"}
    assert sm.score(y, s, names) == approx(expected, abs=1e-12)
    assert list(sm.score(y, s, list(names.values()))) == list(names.values())


def test_text_classes_are_sorted_or_a_frames_columns():
    y, s = draw("multiclass")
    expected, name = sk.recall_score(y, s.argmax(1), average=None)[2], "recall@class=fox"
    assert sm.score(PETS[y], s, name) == expected
    assert sm.score(PETS[y], pd.DataFrame(s[:, ::-1], columns=PETS[::-1]), name) == expected
    assert sm.score(PETS[y], s[:, ::-1], name, classes=PETS[::-1]) == expected
    assert sm.score(PETS[y], s[:, 2], pos_label="fox") == approx(sk.roc_auc_score(y == 2, s[:, 2]))


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((["a", "b"], np.ones((2, 3))), {}, "name the columns with classes="),
        (([1, 2], np.ones((2, 3))), {}, "name the columns with classes="),
        (([0, 1, -9], np.eye(3)), {"on_invalid": "skip"}, "name the columns with classes="),
        ((["b", "a"], pd.DataFrame(np.eye(2), columns=["B", "A"])), {}, "with classes="),
        (([0, 1], np.ones((2, 2))), {"pos_label": 1}, "one score a row"),
        (([0, 1], np.ones((2, 2, 2))), {}, "does not tell the task"),
        (([0, 1], [0.1, 0.2], "roc_au"), {}, "roc_auc"),
        (([0, 1], [0.1, np.nan]), {}, "NaN"),
        (([0, 1], np.eye(2), "recall@class=7"), {}, "names none of the classes"),
        (([0, 1], np.eye(2), "ks@class=1@average=micro"), {}, "both a class and an average"),
        (([0, 1], [0.1, 0.2], "cost@fp=-1"), {}, "out of range"),
        (([0, 1], [0.1, 0.2], "ndcg@top=0"), {}, "out of range"),
        (([0, 1], [0.1, 2], "net_benefit@threshold=1.5"), {}, "probability"),
    ],
)
def test_bad_input_names_its_cause(arguments, keywords, message):
    with pytest.raises(ValueError, match=message):
        sm.score(*arguments, **keywords)


def test_tied_rows_count_as_their_mean_over_all_orders():
    y, s = np.array([0, 1, 0, 1, 1]), np.array([0.9, 0.8, 0.8, 0.4, 0.1])
    found = sm.score(y, s, ["ndcg@top=3", "mrr"])
    assert found == approx({"ndcg@top=3": 0.265361, "mrr": 5 / 12}, abs=5e-7)
    y, s = np.array([0, 1, 0, 0, 1, 1]), np.array([2, 1, 1, 1, 1, 0])
    names = ["mrr", "mrr@top=3", "hit_rate@top=3", "ndcg", "ndcg@top=2"]
    orders = [s + np.array([0, *order, 0]) / 9 for order in itertools.permutations(range(4))]
    mean = pd.DataFrame([sm.score(y, order, names) for order in orders]).mean().to_dict()
    assert sm.score(y, s, names) == approx(mean)
    p = [
        [[0.4 + at / 9, 0.6 - at / 9] for at in order]
        for order in (s + 2, *(o + 2 for o in orders))
    ]
    tied, *apart = (sm.score(1 - y, each, "aurc") for each in p)
    assert tied == approx(np.mean(apart))


SIDE_BY_SIDE = [n for n in catalog.names_for("binary") if catalog.CATALOG[n].estimate]
SIDE_BY_SIDE += ["ndcg@top=3", "precision@top=2", "fpr@tpr=0.8", "cost@fn=4@threshold=0.3"]


@pytest.mark.parametrize("settings", [{}, {"frequency_weights": True}, {"lower_is_better": True}])
@pytest.mark.parametrize("saved", [False, True])
def test_a_mean_over_users_is_that_of_each_users_own(settings, saved):
    (y, s), user = draw(rows=300), np.random.default_rng(1).zipf(1.3, 300) % 40
    w = np.arange(300) % 3 + 1 if "frequency_weights" in settings else None
    users = filled(
        sm.Segments(sm.BinaryMetrics(**settings)), y, s.round(1), key=user, sample_weight=w
    )
    each, refused = [m for _, m in users.copy().items()], []
    users = sm.from_bytes(users.to_bytes()) if saved else users
    for name in SIDE_BY_SIDE:
        try:
            values = np.array([m.compute(metrics=[name])[name] for m in each])
        except ValueError:
            refused.append(name)
            with pytest.raises(ValueError, match="lower_is_better|probabilit"):
                users.mean(name)
        else:
            assert users.mean(name, weights="equal") == approx(np.nanmean(values)), name
    assert bool(refused) == ("lower_is_better" in settings)


def test_binary_metrics_have_the_members_of_the_other_two():
    y, s = draw()
    m = binary(y, s)
    for name in ("f1", "precision", "recall", "accuracy"):
        theirs = getattr(sk, f"{name}_score")
        ours = [getattr(m, name)(), getattr(m, name)(0.2)]
        assert ours == approx([theirs(y, s >= 0.5), theirs(y, s >= 0.2)])
    np.testing.assert_array_equal(m.confusion_matrix(0.2), sk.confusion_matrix(y, s >= 0.2))


@pytest.mark.parametrize("weighted", [False, True])
def test_calibrators_equal_scikit_learns(weighted):
    (y, s), x = draw(), np.linspace(0.001, 0.999, 99)
    w = np.arange(len(y)) % 4 + 1.0 if weighted else None
    isotonic, logistic = (
        pickle.loads(pickle.dumps(binary(y, s, w).calibrator(method)))
        for method in ("isotonic", "logistic")
    )
    assert isotonic(x) == approx(IsotonicRegression(out_of_bounds="clip").fit(s, y, w).predict(x))
    fit = LogisticRegression(C=1e12, tol=1e-10).fit(logit(s)[:, None], y, w)
    assert logistic(x) == approx(fit.predict_proba(logit(x)[:, None])[:, 1], abs=1e-6)
    distances = binary(y, 1e9 - logit(s), w, lower_is_better=True)
    assert distances.calibrator("logistic")(1e9 - logit(x)) == approx(logistic(x), abs=1e-5)
    assert np.isnan([isotonic(np.nan), logistic(np.nan)]).all()


def test_a_calibrator_from_cells_mends_overconfident_scores():
    rng = np.random.default_rng(0)
    z = rng.normal(size=300_000)
    m, x = binary(rng.random(len(z)) < expit(z), expit(3 * z + 1)), np.linspace(-2, 2, 9)
    assert not m.is_exact
    for method, tolerance in [("isotonic", 0.03), ("logistic", 0.005)]:
        assert m.calibrator(method)(expit(3 * x + 1)) == approx(expit(x), abs=tolerance)
    with pytest.raises(ValueError, match="both positive and negative"):
        binary([1], [0.5]).calibrator()


def test_confidence_is_the_top_score_against_being_right():
    y, s = draw("multiclass")
    for curves_of in (lambda m: m, lambda m: sm.from_bytes(m.to_bytes()) + m.empty()):
        top = curves_of(filled(blank("multiclass"), y, s)).confidence()
        assert top == binary(y == s.argmax(1), s.max(1))
    with pytest.raises(ValueError, match="curves"):
        blank("multiclass", curves=False).confidence()


def test_each_labels_best_threshold_is_fit_to_pass_on():
    y, s = draw("multilabel")
    m = filled(sm.MultilabelMetrics(PETS), y, s)
    best = []
    for column in range(3):
        precision, recall, _ = sk.precision_recall_curve(y[:, column], s[:, column])
        best.append(np.max(2 / (1 / precision[:-1] + 1 / recall[:-1])))
    assert m.f1(None, threshold=m.best_threshold()) == approx(best)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("rows", [300, 200_000])
def test_whole_rows_go_through_merges_shards_windows_and_segments(rows, dtype):
    y, s = draw("multilabel", rows)
    s, own, w = s.round(1).astype(dtype), {0: 0.3, 1: 0.5, 2: 0.7}, np.arange(rows) % 3 + 0.5
    flagged = s >= np.array([*own.values()], dtype)
    expected = {
        "subset_accuracy": sk.accuracy_score(y, flagged, sample_weight=w),
        "f1@average=samples": sk.f1_score(
            y, flagged, average="samples", sample_weight=w, zero_division=np.nan
        ),
    }
    template, key = blank("multilabel", thresholds=own), np.arange(rows) % 3
    halves = [filled(template.empty(), y[i::2], s[i::2], sample_weight=w[i::2]) for i in (0, 1)]
    for m in [
        sm.from_bytes(sm.merge(halves).to_bytes()),
        filled(sm.Segments(template), y, s, sample_weight=w, key=key).total(),
        filled(sm.Window(template), y, s, sample_weight=w, time=60 * key).view(120),
    ]:
        assert m.compute(metrics=expected.keys()) == approx(expected)
        assert m.f1("samples") == approx(expected["f1@average=samples"])


def test_whole_rows_leave_out_ignored_entries():
    m = filled(
        blank("multilabel", ignore_label=-1), [[1, -1, 0], [1, 1, -1]], [[0.9, 0.9, 0.1]] * 2
    )
    assert m.compute(metrics="subset_accuracy") == {"subset_accuracy": 1}


@pytest.mark.filterwarnings("ignore:the merge")
def test_whole_rows_give_no_figure_that_was_not_counted():
    y, s = draw("multilabel")
    m, other = (filled(blank("multilabel", thresholds=[at]), y, s) for at in (0.5, 0.7))
    with pytest.raises(ValueError, match="cannot be read at others"):
        m.f1("samples", threshold=0.7)
    old = sm.load(ROOT / "tests/format_2/multilabel.npz")
    for partly in (m + other, old, filled(old.copy(), y, s)):
        assert np.isnan([partly.f1("samples"), *partly.interval("subset_accuracy")]).all()


@pytest.mark.parametrize("kind", KINDS)
def test_results_go_to_json_and_mlflow_as_they_are(kind, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    import mlflow

    m = filled(blank(kind), *draw(kind))
    names = {"fpr95": "fpr@tpr=0.95", "hits": "tp", "low": "roc_auc.low", "rows": "count"}
    names |= {} if kind == "binary" else {"auc": "roc_auc@average=none"}
    found, table = m.compute(metrics=names), m.summary().to_dict()
    assert json.loads(json.dumps([found, m.compute()])) == [found, m.compute()]
    assert json.loads(json.dumps(table))["roc_auc"] == m.roc_auc()
    assert kind == "binary" or found["auc/2"] == m[2].roc_auc() == table["classes"]["2"]["roc_auc"]
    mlflow.set_tracking_uri(tmp_path.as_uri())
    with mlflow.start_run(experiment_id=mlflow.create_experiment("test")) as logged:
        mlflow.log_metrics(found)
    assert mlflow.get_run(logged.info.run_id).data.metrics == found


@pytest.mark.parametrize("kind", KINDS)
def test_the_new_names_work_in_tables_and_the_gate(run, kind):
    (y, s), name = (
        draw(kind),
        {"multiclass": "aurc", "multilabel": "subset_accuracy"}.get(kind, "mrr"),
    )
    pets = ["Big Cat", "dog", "fox"]
    rows = pd.DataFrame(s, columns=pets[: s.size // len(s)]).assign(g=np.arange(len(y)) % 2)
    if kind == "multilabel":
        rows = rows.rename(columns={pet: f"p {pet}" for pet in pets}).join(
            pd.DataFrame(y, columns=pets)
        )
        columns = ["--label", ",".join(pets), "--class-scores", "p Big Cat,p dog,p fox"]
    else:
        rows["y"] = y if kind == "binary" else np.array(pets)[y]
        scores = ["--score", pets[0]] if kind == "binary" else ["--class-scores", ",".join(pets)]
        columns = ["--label", "y", *scores]
    one = "min_cost@fn=3" + "@class=Big Cat" * (kind != "binary")
    tests = "--require", f"segments.{one}.high<9", "--require", f"gap.{name}<1"
    done = run("eval", write(rows.to_csv()), *columns, "--by", "g", *tests, "--json")
    found, y = json.loads(done.out), y if kind == "multiclass" else y == 1
    assert done.code == 0
    assert found[name] == approx(oracle(name, y, s, None))
    assert found["segments"][1][one] == approx(
        oracle(one.replace("Big Cat", "0"), y[1::2], s[1::2], None)
    )


def test_padding_and_spelling_move_no_column():
    assert sm.score([0, 1, -100], np.eye(3), "accuracy", mask=[True, True, False]) == 1
    assert sm.score([2, 0, 1], pd.DataFrame(np.eye(3), columns=[*"201"]), "accuracy") == 1
    assert sm.score([2, 0, 1], [2, 0, 0], "accuracy", curves=False, classes=range(3)) == 2 / 3


def test_a_user_who_misses_a_goal_is_not_left_out_of_the_mean():
    users = filled(sm.Segments(sm.BinaryMetrics()), [1, 0, 0], [0.9, 0.1, 0.5], key=[0, 0, 1])
    assert users.mean("recall@precision=0.9") == 1
    users.update(1, 0.1, key=1)
    assert np.isnan(users.mean("recall@precision=0.9"))


def test_an_infinite_score_does_not_flatten_a_calibrator():
    y, z = [0, 0, 1, 0, 1, 1], [-2, -1, -0.5, 0.5, 1, 2]
    plain, more = (binary(*rows, from_logits=True) for rows in [(y, z), ([*y, 1], [*z, np.inf])])
    assert more.calibrator("logistic")(z) == approx(plain.calibrator("logistic")(z), abs=1e-6)


def test_a_label_without_a_best_threshold_flags_nothing():
    y, s = [[1, 1], [0, 0]], [[0.9, 0.1], [0.2, 0.8]]
    best = filled(sm.MultilabelMetrics(2), y, s).best_threshold("recall", min_precision=0.9)
    assert sm.score(y, s, ["tp", "fp"], thresholds=best) == {"tp": 1, "fp": 0}


def test_a_count_that_binning_leaves_open_meets_no_limit(run):
    y, s = draw(rows=70_000)
    (m := binary(y, s)).save("binned.npz")
    low, high = m.bounds(name := "fn@threshold=0.41234")
    assert run("show", "binned.npz", "--require", f"{name}<={low}").code == 3 > 0 < high - low
    assert run("show", "binned.npz", "--require", f"{name}<={high}").code == 0
