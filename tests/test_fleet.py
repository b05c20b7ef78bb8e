"""Reading a folder: what it holds is what was written, whatever the fleet is going through."""

import io
import os
import random
import time
from pathlib import Path

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.accumulators.mergeable import like, state_of
from streammetrics.shards import container, decoder, migrations, records
from streammetrics.snapshots import reader as reading
from streammetrics.snapshots.reader import FolderReader
from tests.fuzz import lying_content
from tests.support import assert_close, binary, blank, cells, draw, filled, python
from tests.test_levels import small  # noqa: F401

DAY = 86400


def windows(template=None, **timing):
    return sm.Segments(sm.Window(template or sm.BinaryMetrics(), **timing))


def age(folder, seconds, pattern="*"):
    for path in Path(folder).glob(pattern):
        os.utime(path, (path.stat().st_mtime - seconds,) * 2)


def feed(live, kind, rng, rows, until):
    y, s = draw("binary" if kind == "scores" else kind, rows, seed=rng.integers(2**32))
    s = [s, s.round(1), 700 + s * 1e-6][rng.integers(3) if kind != "multiclass" else 0]
    weights = rng.random(rows) if rng.random() < 0.2 else None
    given = (s,) if kind == "scores" else (y, s)
    times = rng.uniform(until - 200, until, rows)
    live.update(*given, key=rng.integers(3, size=rows), time=times, sample_weight=weights)


TEMPLATES = {
    "binary": lambda: sm.BinaryMetrics(thresholds=[0.3]),
    "binary exact": lambda: sm.BinaryMetrics(exact=True),
    "binary grid": lambda: sm.BinaryMetrics(exact=False, lower_is_better=True),
    "binary bins": lambda: sm.BinaryMetrics(bins=sm.Bins.uniform(10)),
    "scores": sm.ScoreHistogram,
    "multiclass": lambda: blank("multiclass"),
    "multilabel": lambda: blank("multilabel"),
}


@pytest.mark.parametrize("name", TEMPLATES)
def test_each_reading_has_the_cells_of_a_plain_merge(small, name, tmp_path):  # noqa: F811
    rng, reader = np.random.default_rng(0), FolderReader(tmp_path)
    fleet = [windows(TEMPLATES[name](), span=300) for _ in range(4)]
    for turn in range(12):
        for number in range(4) if not turn else rng.choice(4, 2):
            if rng.random() < 0.1:
                fleet[number].reset()
            feed(fleet[number], name.split()[0], rng, rng.choice([3, 60, 900]), 1000 + 50 * turn)
            fleet[number].save(tmp_path / f"worker-{number}.npz")
        found, expected = reader.read().state, sm.merge(fleet)
        assert found == expected
        for mine, theirs in zip(cells(found), cells(expected), strict=True):
            assert mine[:3] == theirs[:3]
            np.testing.assert_allclose(mine[3:], theirs[3:], rtol=1e-12)


@pytest.mark.parametrize("name", ["binary", "binary grid", "multiclass"])
def test_the_fast_reader_refuses_just_what_load_refuses(small, name):  # noqa: F811
    live, rng, verdicts = windows(TEMPLATES[name]()), random.Random(0), set()
    for seed, rows in enumerate([4, 4, 30, 4, 300]):
        feed(live, name.split()[0], np.random.default_rng(seed), rows, 1000 + 100 * seed)

    def fast(data):
        with container.reading("it"):
            stored = migrations.upgraded(*container.unpack(io.BytesIO(data)))
            state = decoder.from_shard(*stored, records.unbuilt(None))
        return like(None, records.Sums().counted(state))

    def outcome(read, data):
        try:
            return read(data).to_bytes()
        except ValueError:
            return None

    for _ in range(250):
        data = lying_content(live.to_bytes(), rng)
        expected = outcome(sm.from_bytes, data)
        assert outcome(fast, data) == expected
        verdicts.add(expected is None)
    assert verdicts == {True, False}


@pytest.mark.parametrize("kind", ["binary", "multiclass"])
def test_only_what_changed_is_read_and_added_up(kind, tmp_path, monkeypatch):
    fleet, reader, read = [windows(blank(kind)) for _ in range(3)], FolderReader(tmp_path), []
    for number, live in enumerate(fleet):
        live.update(*draw(kind, seed=number), key=np.arange(500) % 5, time=np.arange(500))
        live.save(tmp_path / f"worker-{number}.npz")
    age(tmp_path, 10)
    before, parsed = list(state_of(reader.read().state).tallies()), reading.parsed
    monkeypatch.setattr(reading, "parsed", lambda *file: read.append(file[1]) or parsed(*file))
    assert (reader.read().state, read) == (sm.merge(fleet), [])
    fleet[1].update(*draw(kind, 1), key=2, time=70)
    fleet[1].save(tmp_path / "worker-1.npz")
    state = reader.read().state
    assert (state, read) == (sm.merge(fleet), ["worker-1.npz"])
    after = list(state_of(state).tallies())
    assert sum(old.store is not new.store for old, new in zip(before, after, strict=True)) == 1


def write_with_clock_ahead(build, folder, seconds):
    python(
        f"""
        import sys, time
        true = time.time
        time.time = lambda: true() + {seconds}
        import streammetrics as sm
        live = sm.Segments({build})
        with sm.Snapshots(live, sys.argv[1], every=3600) as writer:
            live.update(1, 0.5, key="a")
            writer.flush()
        """,
        folder,
    )


@pytest.mark.filterwarnings("ignore:some rows are ahead")
@pytest.mark.parametrize("build", ["sm.Window(sm.BinaryMetrics())", "sm.Decay(sm.BinaryMetrics())"])
def test_one_fast_clock_hides_and_deletes_nothing_and_is_named(build, tmp_path):
    live = filled(sm.Segments(eval(build)), *draw(), key="a")
    sm.Snapshots(live, tmp_path).close()
    write_with_clock_ahead(build, tmp_path, DAY)
    for _ in range(2):  # Before and after another writer has tidied.
        with pytest.warns(UserWarning, match=r"the clock of writer \d+-\w+@.* is ahead"):
            merged = sm.load_folder(tmp_path)
        now = time.time()
        assert_close(merged.total().view(now), live.total().view(now))
        assert merged.count == 501
        ahead = [writer.ahead for writer in FolderReader(tmp_path).read().writers if writer.ahead]
        assert ahead == [pytest.approx(DAY, abs=200)]
        sm.Snapshots(live.empty(), tmp_path).close()


def test_a_rolling_deploy_of_another_span_gives_steady_figures_of_all_rows(tmp_path):
    (y, s), reader, seen = draw(), FolderReader(tmp_path), set()
    old = filled(windows(span=60, step=10), y, s, key=1, time=995)
    new = sm.Segments(sm.Window(sm.BinaryMetrics(), 120, 10), max_segments=5, names=["shop"])
    new.update(y, -s, key=2, time=995)
    with sm.Snapshots(old, tmp_path) as first, sm.Snapshots(new, tmp_path) as second:
        for writer in [first, second] * 3:
            time.sleep(0.01)
            writer.flush()
            for fleet in (reader.read(), FolderReader(tmp_path).read()):
                total = fleet.state.total()
                seen.add(
                    (total.span, total.view(995).roc_auc(), fleet.state.names, *fleet.problems)
                )
    assert seen == {(120, (binary(y, s) + binary(y, -s)).roc_auc(), ("shop",))}


def test_a_deploy_that_cannot_merge_is_steady_and_reported_and_may_be_rolled_back(tmp_path):
    old = filled(windows(step=60), [1] * 3, [0.5] * 3, key=1, time=0)
    new = filled(windows(step=30), 1, 0.5, key=1, time=0)
    reader = FolderReader(tmp_path)
    with sm.Snapshots(old, tmp_path) as first:
        with sm.Snapshots(new, tmp_path) as second:
            for writer in [first, second] * 2:
                time.sleep(0.01)
                writer.flush()
                fleet = reader.read()
                assert (fleet.state.count, fleet.counters["rows"]) == (1, 4)
                assert ["differ in step" in why for why in fleet.problems.values()] == [True]
        age(tmp_path, 100)
        first.flush()
        assert (reader.read().state.count, len(reader.read().problems)) == (3, 1)
        old.update(1, 0.5, key=1, time=DAY)
    assert sm.load_folder(tmp_path) == old  # The other's rows have aged out, so nothing is amiss.


def test_counters_never_fall_and_count_each_row_once(tmp_path):
    reader, added = FolderReader(folder := tmp_path / "live"), 0

    def add(live, writer):
        nonlocal added
        live.update([1, 1, 1], [0.5, np.nan, 0.5], key=1, time=[DAY + 100 * added] * 2 + [0])
        writer.flush()
        added += 1

    def check():
        assert reader.read().counters == {"rows": added, "skipped": added, "dropped": added}

    # The delay brings these early times into view.
    for deploy, span in enumerate([60, 60, 120, 120, 60]):
        live = windows(sm.BinaryMetrics(on_invalid="skip"), span=span, keep=span, delay=time.time())
        with sm.Snapshots(live, folder) as writer:
            add(live, writer)
            check()
            live.reset()
            writer.flush()
            check()
            add(live, writer)  # This one is first seen in an archive.
        sm.Snapshots(live.empty(), folder).close()
        check()
        folder.rename(tmp_path / "away")
        check()
        (tmp_path / "away").rename(folder)
        check()
        if deploy == 2:
            for path in folder.glob("*.npz"):
                path.unlink()
            check()


def test_a_stray_shard_is_not_live_data(tmp_path):
    live = filled(windows(), *draw(), key=1)
    live.save(tmp_path / "reference.npz")
    assert sm.load_folder(tmp_path) == live  # A folder of plain shards, so far.
    assert FolderReader(tmp_path, [tmp_path / "reference.npz"]).read().state is None
    for _ in range(2):
        sm.Snapshots(live.copy(), tmp_path).close()
    with pytest.warns(UserWarning, match="reference.npz is not a snapshot"):
        assert sm.load_folder(tmp_path) == live + live
    assert sm.load(tmp_path / "reference.npz") == live


def test_scores_may_be_written_beside_labelled_rows(tmp_path):
    live, scores = filled(windows(), *draw(), key=1), windows(sm.ScoreHistogram(), span=600)
    for _ in range(2):
        sm.Snapshots(filled(scores.empty(), draw()[1], key=1), tmp_path).close()
    assert sm.load_folder(tmp_path).count == 1000
    sm.Snapshots(live, tmp_path).close()
    fleet = FolderReader(tmp_path).read()
    assert (fleet.state, fleet.scores.count, fleet.problems) == (live, 1000, {})
    assert (fleet.counters["rows"], fleet.counters["scores"]) == (500, 1000)


def test_a_writer_is_silent_unless_it_closed_and_is_forgotten_an_hour_on(tmp_path):
    def silent():
        fleet = FolderReader(tmp_path).read()
        return [writer.every for writer in fleet.writers if writer.silent(fleet.read_at)]

    python(
        """
        import os, sys, streammetrics as sm
        sm.Snapshots(sm.BinaryMetrics(), sys.argv[1], every=7).close()
        sm.Snapshots(sm.BinaryMetrics(), sys.argv[1], every=8)
        os._exit(0)
        """,
        tmp_path,
    )
    assert silent() == []
    age(tmp_path, 100)
    assert silent() == [8]
    with sm.Snapshots(sm.BinaryMetrics(), tmp_path, every=600) as writer:
        assert len(list(tmp_path.glob("worker-*"))) == 1  # It is folded, and still missed.
        assert silent() == [8]
        age(tmp_path, 100)
        assert silent() == [8]  # The other is not due yet.
        writer.flush()
    (tmp_path / "worker-released.npz").write_bytes(sm.BinaryMetrics().to_bytes())
    age(tmp_path, 100, "worker-released.npz")
    assert silent() == [8, None]
    age(tmp_path, 3600, "worker-released.npz")
    assert silent() == [8]


def test_a_folder_that_is_missing_or_is_none(tmp_path):
    fleet = FolderReader(tmp_path / "none").read()
    assert (fleet.state, fleet.problems, fleet.writers) == (None, {}, ())
    with pytest.raises(FileNotFoundError, match="none"):
        sm.load_folder(tmp_path / "none")
    (tmp_path / "file").touch()
    assert "Not a directory" in FolderReader(tmp_path / "file").read().warnings()[0]


def test_plain_shards_that_do_not_merge_are_named(tmp_path):
    binary(*draw()).save(tmp_path / "a.npz")
    binary(*draw(), from_logits=True).save(tmp_path / "b.npz")
    with pytest.raises(ValueError, match="b.npz.*from_logits"):
        sm.load_folder(tmp_path)
    sm.LabelJoin(sm.BinaryMetrics(), ttl=1).save(tmp_path / "b.npz")
    with pytest.raises(ValueError, match="b.npz.*nothing that can be merged"):
        sm.load_folder(tmp_path)
