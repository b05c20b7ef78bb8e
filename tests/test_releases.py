"""What earlier releases stored opens whole, and goes on counting."""

import pickle
import shutil

import numpy as np
import pytest
import torch

import streammetrics as sm
from tests.stored import KEYS, TIME, S, Y, calibrators, examples, results, searched, torch_model
from tests.support import ROOT, filled

FOLDERS = sorted((ROOT / "tests").glob("format_*"))


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def folder(request):
    return request.param


def test_a_snapshot_folder_with_a_retired_file(folder, tmp_path):
    live = shutil.copytree(folder / "snapshots", tmp_path / "live")
    assert len(list(live.glob("retired-*.npz"))) == len(list(live.glob("worker-*.npz"))) == 1
    rows = filled(sm.Segments(sm.Window(sm.BinaryMetrics())), Y, S, time=TIME, key=KEYS)
    assert sm.load_folder(live) == rows
    sm.Snapshots(rows, live).close()
    assert sm.load_folder(live) == rows + rows


def test_a_state_dict(folder):
    window = examples()["window"]
    restored = window.empty()
    restored.load_state_dict(torch.load(folder / "state_dict.pt", weights_only=True))
    assert restored == window


def test_a_persistent_checkpoint_and_a_pickled_model(folder):
    expected, restored = torch_model()["f1"], torch_model()
    restored["f1"].reset()
    restored.load_state_dict(torch.load(folder / "checkpoint.pt", weights_only=True))
    for metric in (restored["f1"], pickle.loads((folder / "model.pickle").read_bytes())["f1"]):
        assert (metric.local, metric.compute()) == (expected.local, expected.compute())
        metric.update(torch.tensor(S), torch.tensor(Y))
        assert metric(torch.tensor(S), torch.tensor(Y)) == expected.compute()
        assert metric.local == sm.merge([expected.local] * 3)
        metric.reset()
        assert metric.local.count == 0


def test_pickled_results(folder):
    stored, fresh = pickle.loads((folder / "results.pickle").read_bytes()), results()
    assert (stored["bins"], stored["confusions"]) == (fresh["bins"], fresh["confusions"])
    for old, new in zip(stored["tuples"], fresh["tuples"], strict=True):
        assert type(old) is type(new)
        assert len(old) == len(new)
        kept = 1 if hasattr(old, "difference") else None  # Its ends depend on the release.
        np.testing.assert_allclose(np.hstack(old[:kept]), np.hstack(new[:kept]), rtol=1e-12)
    assert type(stored["summary"]) is type(fresh["summary"])
    assert "<table>" in stored["summary"]._repr_html_()


@pytest.mark.parametrize("folder", FOLDERS[2:])
def test_what_came_with_format_3(folder):
    for name, fresh in searched().items():
        assert sm.load(folder / f"{name}.shard").to_dict() == fresh.to_dict()
    stored = pickle.loads((folder / "calibrators.pickle").read_bytes())
    np.testing.assert_allclose([each(S) for each in stored], [each(S) for each in calibrators()])
    by_row = sm.load(folder / "by_label.npz").f1("samples")
    assert by_row == pytest.approx(examples()["by_label"].f1("samples"))
