import multiprocessing
import os
import subprocess
import sys
import time

import pytest

import streammetrics as sm
from streammetrics.snapshots.reader import FolderReader
from tests.support import ROOT, binary, draw, eventually, filled, python

BUILDS = ["sm.BinaryMetrics()", "sm.Window(sm.BinaryMetrics())", "sm.Decay(sm.BinaryMetrics())"]


@pytest.mark.parametrize("build", BUILDS)
def test_a_preloaded_server_counts_nothing_twice(build, tmp_path):
    python(
        f"""
        import multiprocessing, os, sys, streammetrics as sm
        live = sm.Segments({build})
        sm.Snapshots(live, sys.argv[1], every=3600)
        live.update([1] * 5, [0.9] * 5, key="a")
        def serve():
            live.update([0, 0], [0.1, 0.9], key=["a", "b"])
            assert live.count == 7
        if os.fork() == 0:
            serve()
            sys.exit()
        assert os.wait()[1] == 0
        worker = multiprocessing.get_context("fork").Process(target=serve)
        worker.start()
        worker.join()
        """,
        tmp_path,
    )
    fleet = sm.load_folder(tmp_path)
    assert {key: segment.count for key, segment in fleet.items()} == {"a": 7, "b": 2}
    total = fleet.total().view() if hasattr(fleet.total(), "view") else fleet.total()
    assert (total.positives, total.negatives) == pytest.approx((5, 4), rel=0.2)


def test_restarts_neither_lose_nor_repeat_and_files_do_not_pile_up(tmp_path):
    y, s = draw()
    for restart in range(20):
        live = sm.load_folder(tmp_path) if restart % 2 else sm.BinaryMetrics()
        with sm.Snapshots(live, tmp_path):
            live.update(y[restart::20], s[restart::20])
    assert sm.load_folder(tmp_path) == binary(y, s)
    assert len(os.listdir(tmp_path)) <= 4
    with pytest.raises(ValueError, match="before the first update"):
        sm.Snapshots(filled(sm.load_folder(tmp_path), y, s), tmp_path)


def test_the_writer_runs_in_the_background_and_outlives_a_lost_folder(tmp_path):
    live, folder = sm.BinaryMetrics(), tmp_path / "live"
    with sm.Snapshots(live, folder, every=0.02):
        folder.rename(tmp_path / "gone")
        live.update(*draw())
        assert eventually(lambda: sm.load_folder(folder) == live)


WORKER = """
import os, sys, streammetrics as sm
live = sm.BinaryMetrics()
writer = sm.Snapshots(live, sys.argv[1], every=0.001)
while True:
    live.update(1, 0.5)
    writer.flush()
    os.write(1, b".")
"""


def test_workers_killed_while_writing_lose_only_their_last_rows(tmp_path):
    confirmed, seen = 0, []
    for round_ in range(1, 5):
        command = [sys.executable, "-c", WORKER, tmp_path]
        workers = [subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT) for _ in range(3)]
        try:
            confirmed += sum(len(worker.stdout.read(3)) for worker in workers)
            seen += [sm.load_folder(tmp_path).count for _ in range(20)]
        finally:
            for worker in workers:
                worker.kill()
        confirmed += sum(len(worker.communicate()[0]) for worker in workers)
        assert confirmed <= sm.load_folder(tmp_path).count <= confirmed + 3 * round_
    assert seen == sorted(seen)
    sm.Snapshots(sm.BinaryMetrics(), tmp_path).close()
    assert len(os.listdir(tmp_path)) <= 4


def churn(folder):
    for _ in range(150):
        sm.Snapshots(sm.BinaryMetrics(), folder).close()


def test_reads_are_exact_while_files_are_being_folded(tmp_path):
    sm.Snapshots(binary(*draw()), tmp_path).close()
    worker = multiprocessing.get_context("spawn").Process(target=churn, args=[tmp_path])
    worker.start()
    counts = set()
    while worker.is_alive():
        counts.add(sm.load_folder(tmp_path).count)
    assert (counts, worker.exitcode) == ({500}, 0)


def test_a_fold_that_stopped_before_deleting_counts_nothing_twice(tmp_path):
    sm.Snapshots(binary(*draw()), tmp_path).close()
    for _ in range(3):
        earlier = {path: path.read_bytes() for path in tmp_path.glob("*.npz")}
        with sm.Snapshots(sm.BinaryMetrics(), tmp_path):
            for path, data in earlier.items():
                path.write_bytes(data)
            assert sm.load_folder(tmp_path).count == 500


def test_bad_files_are_named_and_never_deleted(tmp_path):
    with pytest.raises(ValueError, match="no snapshots"):
        sm.load_folder(tmp_path)
    (tmp_path / "worker-1.npz").write_bytes(b"damaged")
    binary(*draw(), from_logits=True).save(tmp_path / "worker-2.npz")
    time.sleep(0.05)
    sm.Snapshots(binary(*draw()), tmp_path).close()
    with pytest.raises(ValueError, match="worker-1.npz.*damaged.*worker-2.npz.*from_logits"):
        sm.load_folder(tmp_path)
    assert FolderReader(tmp_path).read().state == binary(*draw())


def test_reopening_and_adding_loaded_rows_count_nothing_twice(tmp_path):
    live = sm.BinaryMetrics()
    for _ in range(3):
        with sm.Snapshots(live, tmp_path):
            live.update([0, 1], [0.1, 0.9])
    assert sm.load_folder(tmp_path) == live
    restarted = sm.BinaryMetrics() + sm.load_folder(tmp_path)
    with sm.Snapshots(restarted, tmp_path):
        restarted += sm.load_folder(tmp_path)
        restarted += sm.from_bytes(binary([1], [0.5]).to_bytes())
    assert sm.load_folder(tmp_path).count == 7


def test_a_deploy_moves_its_threshold_once_the_old_rows_have_aged_out(tmp_path):
    seen = []
    for threshold, now in [(0.7, 0), (0.9, 60), (0.9, 5000), (0.9, 5060)]:
        live = sm.Segments(sm.Window(sm.BinaryMetrics(thresholds=[threshold])))
        sm.Snapshots(filled(live, [1], [0.8], key=now, time=now), tmp_path).close()
        seen.append(sm.load_folder(tmp_path).thresholds)
    assert seen == [(0.7,), (), (0.9,), (0.9,)]
