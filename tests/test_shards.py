import io
import json
import os
import pickle
import zipfile

import numpy as np
import pytest
import torch

import streammetrics as sm
from tests.stored import ROW, Named, Y, examples
from tests.support import ROOT, binary, cells, draw, filled, python

EXAMPLES = examples()
FORMAT_1 = ROOT / "tests" / "format_1"


def assert_same(a, b):
    if isinstance(a, sm.LabelJoin):
        a, b = (sm.from_bytes(join.to_bytes()) for join in (a, b))
        for join in (a, b):
            assert (join.pending, join.pending_labels, join.matched) == (30, 1, 10)
            join.label(ROW[5:], Y[5:])
        assert (a.duplicates, a.target.count) == (5, 40)
        a, b = a.target, b.target
    assert type(a) is type(b)
    assert a == b


@pytest.mark.parametrize("name", EXAMPLES)
def test_round_trips(name, tmp_path):
    original = EXAMPLES[name]
    original.save(tmp_path / "shard")
    assert_same(sm.load(tmp_path / "shard"), original)
    assert_same(pickle.loads(pickle.dumps(original)), original)
    assert [path.name for path in tmp_path.iterdir()] == ["shard"]


@pytest.mark.parametrize("name", [path.stem for path in FORMAT_1.glob("*.npz")])
def test_format_1_opens_on_the_grid_and_merges_with_new_rows(name):
    old, new = sm.load(FORMAT_1 / f"{name}.npz"), EXAMPLES[name]
    assert_same(old, new)
    if name != "join":
        assert not old.is_exact
        assert cells(old + new) == cells(new + old) == cells(old + old)


@pytest.mark.parametrize(
    "path",
    sorted((ROOT / "tests").glob("format_[23]/*.npz")),
    ids=lambda p: f"{p.parent.name}-{p.stem}",
)
def test_later_formats_open_with_their_cells(path):
    old, new = sm.load(path), EXAMPLES[path.stem]
    assert_same(old, new)
    assert cells(getattr(old, "target", old)) == cells(getattr(new, "target", new))


def test_what_older_formats_lack_is_nan():
    new = EXAMPLES["weighted"]
    *older, kept = (sm.load(ROOT / f"tests/format_{n}/weighted.npz") for n in (1, 2, 3))
    assert kept.interval("recall") == new.interval("recall")
    for old in older:
        for m in (old, sm.from_bytes((new + old).to_bytes())):
            assert np.isnan([*m.interval("recall"), *m.roc_auc_interval()]).all()
            assert m.confusion().recall == pytest.approx(new.confusion().recall)
    assert sm.load(ROOT / "tests/format_3/by_label.npz").f1() == EXAMPLES["by_label"].f1(
        threshold=[0.3, 0.6]
    )


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_pickle_still_opens(version):
    stored = (ROOT / "tests" / f"format_{version}" / "binary.pickle").read_bytes()
    assert pickle.loads(stored) == EXAMPLES["binary"]


def test_a_pickled_subclass_still_opens():
    old = pickle.loads((ROOT / "tests" / "format_2" / "subclass.pickle").read_bytes())
    assert (type(old), old.name, old.count) == (Named, "a", 40)


def test_default_bins_of_format_1_warn_and_start_exact_again():
    old = sm.load(FORMAT_1 / "binary.npz")
    with pytest.warns(sm.BinningWarning):
        filled(old, *draw()[:1], 700 + draw()[1]).roc_auc()
    assert filled(old.empty(), *draw()).is_exact


@pytest.mark.parametrize("name", sorted(set(EXAMPLES) - {"join"}))
def test_state_dicts_pass_a_weights_only_load(name, tmp_path):
    torch.save(EXAMPLES[name].state_dict(), tmp_path / "state.pt")
    restored = EXAMPLES[name] + EXAMPLES[name]
    restored.load_state_dict(torch.load(tmp_path / "state.pt", weights_only=True))
    assert restored == EXAMPLES[name]
    with pytest.raises(ValueError, match="differ in"):
        sm.MulticlassMetrics(5).load_state_dict(restored.state_dict())


def rewritten(change_header=None, **changes):
    arrays = dict(np.load(io.BytesIO(EXAMPLES["binary"].to_bytes())))
    header = json.loads(arrays["header"].tobytes())
    if change_header:
        change_header(header)
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays | {k: change(arrays[k]) for k, change in changes.items()})
    return buffer.getvalue()


def with_lying_shape():
    member, buffer = io.BytesIO(), io.BytesIO()
    shape = {"descr": "|u1", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(member, shape)
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("header.npy", member.getvalue())
    return buffer.getvalue()


BAD_FILES = {
    "empty": (lambda: b"", "not a streammetrics shard"),
    "text": (lambda: b"label,score\n", "not a streammetrics shard"),
    "foreign": (lambda: rewritten(lambda h: h.update(format="x")), "not a streammetrics shard"),
    "newer": (lambda: rewritten(lambda h: h.update(version=4)), "version 4.*Upgrade"),
    "negative": (lambda: rewritten(counts=lambda a: -a.astype(int)), "negative"),
    "inflated": (lambda: rewritten(counts=lambda a: a + 1), "do not add up"),
    "far cell": (lambda: rewritten(gaps=lambda a: a.astype(int) + 2**62), "out of range"),
    "short": (lambda: rewritten(gaps=lambda a: a[1:]), "end early"),
    "unsorted": (lambda: rewritten(keys=lambda a: a * np.sign(a[0] - 2 * a)), "out of order"),
    "NaN": (lambda: rewritten(keys=lambda a: np.append(-(0x7FF8 << 48), a[1:])), "not a number"),
    "level": (lambda: rewritten(levels=lambda a: a + 40), "not of its level"),
    "pickle": (lambda: rewritten(counts=lambda a: a.astype(object)), "does not hold"),
    "lying shape": (with_lying_shape, "does not hold"),
    "bomb": (lambda: rewritten(gaps=lambda a: np.zeros(50_000_000, np.uint8)), "oversized"),
    "huge": (
        lambda: rewritten(lambda h: h["settings"].update(kind="multiclass", columns=10**11)),
        "500,000",
    ),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_bad_files_name_file_and_cause(kind, tmp_path):
    build, cause = BAD_FILES[kind]
    (tmp_path / "bad.npz").write_bytes(build())
    with pytest.raises(ValueError, match=f"bad.npz.*{cause}"):
        sm.load(tmp_path / "bad.npz")


def test_numpy_opens_a_shard_and_its_rewrite_loads():
    assert sm.from_bytes(rewritten()) == EXAMPLES["binary"]


def test_a_shard_that_compresses_like_a_bomb_still_opens():
    scores = np.arange(2**22 + 1) / 2**22
    m = binary(np.ones(len(scores)), scores, 0.5, bins=sm.Bins.uniform(2**22))
    assert sm.from_bytes(m.to_bytes()) == m


@pytest.mark.parametrize("rounds", [200, pytest.param(10_000, marks=pytest.mark.slow)])
def test_fuzzed_shards_are_refused_or_right(rounds):
    refused = python(
        "import sys; from tests.fuzz import run; run(int(sys.argv[1]))", rounds, timeout=3000
    )
    assert int(refused) > 20 * rounds


def test_a_full_disk_leaves_the_earlier_file(tmp_path):
    earlier = binary(*draw(rows=5))
    earlier.save(tmp_path / "shard.npz")
    printed = python(
        """
        import resource, sys
        from tests.support import binary, draw
        m = binary(*draw(rows=100_000))
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))  # Writes fail halfway.
        try:
            m.save(sys.argv[1])
        except OSError as error:
            print(error.filename, m.count)
        """,
        tmp_path / "shard.npz",
    )
    assert printed.split() == [str(tmp_path / "shard.npz"), "100000"]
    assert [sm.load(path) for path in tmp_path.iterdir()] == [earlier]


def test_save_syncs_the_file_and_then_its_folder(tmp_path, monkeypatch):
    synced, sync, path = [], os.fsync, tmp_path / "shard.npz"

    def spy(descriptor):
        synced.append((os.fstat(descriptor).st_ino, path.exists()))
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", spy)
    binary(*draw()).save(path)
    assert synced == [(path.stat().st_ino, False), (tmp_path.stat().st_ino, True)]


def test_loading_and_merging_never_import_numba():
    printed = python(
        """
        import pathlib, sys, streammetrics as sm
        for path in pathlib.Path(sys.argv[1]).glob("format_*/[!j]*.npz"):
            sm.merge([sm.load(path)] * 3).to_bytes()
        print("numba" in sys.modules)
        """,
        ROOT / "tests",
    )
    assert printed == "False\n"
