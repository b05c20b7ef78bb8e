"""One small object of every stored kind. `tests/format_N/` holds each as that format wrote it.

``python -m tests.stored FOLDER`` writes the files that FOLDER lacks.
"""

import datetime
import pickle
import sys
from pathlib import Path

import numpy as np

import streammetrics as sm
from streammetrics.binning.bins import compact_bins
from streammetrics.tables import saving
from tests.support import filled

ROW = np.arange(40)
Y = (ROW * 7 % 5 < 2).astype(int)
S = (ROW * 13 % 29 + 6 * Y) / 35
MATRIX = np.stack([S, 1 - S, ROW / 40], axis=1)
TIME = 1_700_000_000 + 15 * ROW
KEYS = ["de", 7, None, datetime.date(2024, 2, 29), ("a", 1)] * 8


class Named(sm.BinaryMetrics):
    def __init__(self, name):
        super().__init__(thresholds=[0.3])
        self.name, self.notes = name, []


def _join():
    join = sm.LabelJoin(sm.Segments(sm.Window(sm.BinaryMetrics())), ttl=900, default_label=0)
    join.predict(ROW, S, time=TIME, key=KEYS)
    join.label([*range(10), "early"], [*Y[:10], 1])
    return join


def examples():
    weeks = sm.Window(sm.BinaryMetrics(), 14 * 86400, 7 * 86400, origin=datetime.date(2024, 1, 1))
    return {
        "binary": filled(sm.BinaryMetrics(thresholds=[0.7]), Y, S),
        "weighted": filled(
            sm.BinaryMetrics(bins=sm.Bins.uniform(10), pos_label=1, on_invalid="skip"),
            Y,
            np.where(ROW, S, np.nan),
            sample_weight=ROW / 4,
        ),
        "multiclass": filled(
            sm.MulticlassMetrics(["a", "b", "c"]), ["a", "b", "c", "a"] * 10, MATRIX
        ),
        "many_classes": filled(
            sm.MulticlassMetrics(99, bins=compact_bins(256)), ROW, np.tile(MATRIX, 33)
        ),
        "multilabel": filled(
            sm.MultilabelMetrics(3, bins=sm.Bins.from_edges([0.2, 0.5]), ignore_label=-1),
            np.stack([Y, 1 - Y, ROW % 3 - 1], axis=1),
            MATRIX,
        ),
        "lower_is_better": filled(sm.BinaryMetrics(lower_is_better=True, exact=False), Y, S),
        "matrix": filled(sm.MulticlassMetrics(3, curves=False, class_axis=-1), ROW % 3, MATRIX),
        "always_exact": filled(sm.BinaryMetrics(exact=True), Y, S - 0.5),
        "in_between": filled(sm.Window(sm.ScoreHistogram()), 700 + np.arange(5000) / 2**20, time=0),
        "scores": filled(sm.ScoreHistogram(), S),
        "by_label": filled(
            sm.MultilabelMetrics(["a", "b"], thresholds={"b": 0.6, "a": 0.3}),
            np.c_[Y, 1 - Y],
            MATRIX[:, :2],
            sample_weight=ROW + 1,
        ),
        "segments": filled(sm.Segments(sm.BinaryMetrics(), max_segments=4), Y, S, key=KEYS),
        "window": filled(sm.Window(sm.BinaryMetrics(), span=300), Y, S, time=TIME),
        "decay": filled(sm.Decay(sm.BinaryMetrics(), half_life=5), Y, S, time=TIME),
        "join": _join(),
        "named_weeks": filled(
            sm.Segments(weeks, names=["country", "half"]),
            Y,
            S,
            time=TIME,
            key={"country": ["de"] * 40, "half": ROW % 2},
        ),
    }


def results():
    """What read-outs return. People pickle these too, and a pickle names its class's module."""
    m = filled(sm.BinaryMetrics(bins=sm.Bins.auto(), thresholds=[0.7]), Y, S)
    a, b = (filled(sm.Segments(m), Y, scores, key=ROW % 4) for scores in (S, S[::-1]))
    curves = [m.roc_curve(), m.pr_curve(), m.det_curve(), m.gain_curve(), m.calibration_curve()]
    return {
        "bins": [m.bins, sm.Bins.uniform(10), sm.Bins.from_edges([0.2, 0.5])],
        "confusions": [m.confusion(), m.sweep()],
        "tuples": [
            *curves,
            m.roc_auc_interval(method="delong"),
            sm.compare(a, b),
            sm.drift(m, a[0]),
        ],
        "summary": m.summary(),
    }


def evaluation(score):
    import pandas

    rows = pandas.DataFrame(
        {"y": Y, "old": S[::-1], "new": S, "half": ROW % 2, "user": ROW // 2, "t": TIME}
    )
    options = {
        "by": "half",
        "time": "t",
        "every": "5m",
        "cluster": "user",
        "require": "roc_auc>0.6",
    }
    return sm.evaluate(rows, label="y", score=score, **options)


def searched():
    """With what only format 3 has: slices, rows left out, a time zone and a target."""
    import pandas

    rows = pandas.DataFrame({"y": Y, "p": np.where(ROW < 38, S, np.nan), "t": TIME, "age": ROW})
    rows = rows.assign(half=ROW % 2, pet=np.where(Y, "cat", "dog"), guess=["cat", "dog"] * 20)
    time = {"time": "t", "every": "5m", "timezone": "Asia/Tokyo", "skip_invalid": True}
    more = {"by": "half", "slices": ["age", "pet"], "threshold": "top=20%"}
    return {
        "slices": sm.evaluate(rows, label="y", score="p", **time, **more),
        "predicted": sm.evaluate(rows, label="pet", predicted="guess", by="half"),
    }


def calibrators():
    m = filled(sm.BinaryMetrics(), Y, S / 2)
    return [m.calibrator("isotonic"), m.calibrator("logistic")]


def write_eval_shard(path):
    """As `eval --save` writes one model."""
    evaluation("new").save(path)
    path.write_bytes(saving.to_bytes(saving.load(str(path))))


def torch_model():
    import torch

    from streammetrics.integrations.torch import TorchMetric

    metric = TorchMetric(sm.BinaryMetrics(thresholds=[0.7]), "f1")
    metric.update(torch.tensor(S), torch.tensor(Y))
    metric.persistent(True)
    return torch.nn.ModuleDict({"f1": metric})


def write_snapshots(folder):
    """Three runs of a service, so the first two are folded into a retired file."""
    for run in range(3):
        live, rows = sm.Segments(sm.Window(sm.BinaryMetrics())), slice(run, None, 3)
        with sm.Snapshots(live, folder):
            live.update(Y[rows], S[rows], time=TIME[rows], key=KEYS[rows])
    for lock in folder.glob("*.lock"):
        lock.unlink()


def write(folder):
    import torch

    states = examples()
    writers = {f"{name}.npz": state.save for name, state in states.items()} | {
        "binary.pickle": lambda path: path.write_bytes(pickle.dumps(states["binary"])),
        "subclass.pickle": lambda path: path.write_bytes(pickle.dumps(filled(Named("a"), Y, S))),
        "results.pickle": lambda path: path.write_bytes(pickle.dumps(results())),
        "state_dict.pt": lambda path: torch.save(states["window"].state_dict(), path),
        "checkpoint.pt": lambda path: torch.save(torch_model().state_dict(), path),
        "model.pickle": lambda path: path.write_bytes(pickle.dumps(torch_model())),
        "snapshots": write_snapshots,
        "evaluation.shard": evaluation(["old", "new"]).save,
        "evaluation.pickle": lambda path: path.write_bytes(pickle.dumps(evaluation("new"))),
        "eval.shard": write_eval_shard,
        "calibrators.pickle": lambda path: path.write_bytes(pickle.dumps(calibrators())),
    }
    writers |= {f"{name}.shard": found.save for name, found in searched().items()}
    folder.mkdir(exist_ok=True)
    for name, writer in writers.items():
        if not (folder / name).exists():
            writer(folder / name)


if __name__ == "__main__":
    from tests.stored import write  # So that pickles name this module, and not __main__.

    write(Path(sys.argv[1]))
