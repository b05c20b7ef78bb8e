"""Folding and ageing out. No total depends on a lock, a clock or a user."""

import fcntl
import itertools
import multiprocessing
import os
import random
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.snapshots import compaction, snapshot_file, staging
from streammetrics.snapshots.reader import FolderReader
from tests.support import draw, eventually, filled, python
from tests.test_fleet import DAY, age, windows

BUILDS = {
    "plain": sm.BinaryMetrics,
    "window": lambda: sm.Window(sm.BinaryMetrics()),
    "decay": lambda: sm.Decay(sm.BinaryMetrics()),
}


def names(folder):
    return sorted(path.name.split("-")[0] for path in folder.glob("*.npz"))


def no_lock_is_ever_held(descriptor, operation):
    """As when each host has locks of its own."""


@pytest.mark.parametrize("kind", BUILDS)
@pytest.mark.parametrize("fault", ["local locks", "hidden files removed"])
def test_a_writer_taken_for_dead_has_every_row_once_at_all_times(
    kind, fault, tmp_path, monkeypatch
):
    if fault == "local locks":
        monkeypatch.setattr(fcntl, "flock", no_lock_is_ever_held)
    fleet, reader = [sm.Segments(BUILDS[kind]()) for _ in range(3)], FolderReader(tmp_path)
    writers = [sm.Snapshots(live, tmp_path, every=3600) for live in fleet]
    for turn in range(15):
        if fault == "hidden files removed" and turn % 2:
            for hidden in tmp_path.glob(".*"):
                shutil.rmtree(hidden)
        fleet[turn % 3].update(*draw(rows=20, seed=turn), key=turn % 4)
        writers[turn % 3].flush()
        found = reader.read()
        assert found.state == sm.merge(fleet)
        assert (found.counters["rows"], len(found.writers)) == (20 * (turn + 1), 3)
    assert "retired" in names(tmp_path)
    for writer in writers:
        writer.close()
    assert sm.load_folder(tmp_path) == sm.merge(fleet)
    assert all(writer.closed for writer in reader.read().writers)


def write_without_locks(folder, rows):
    fcntl.flock = no_lock_is_ever_held
    with sm.Snapshots(live := sm.BinaryMetrics(exact=False), folder, every=3600) as writer:
        for _ in range(rows):
            live.update(1, 0.5)
            writer.flush()


@pytest.mark.parametrize("rows", [100, pytest.param(3000, marks=pytest.mark.slow)])
def test_processes_that_all_take_each_other_for_dead_and_fold_at_once(rows, tmp_path):
    context, reader, seen = multiprocessing.get_context("spawn"), FolderReader(tmp_path), [0]
    workers = [context.Process(target=write_without_locks, args=[tmp_path, rows]) for _ in range(3)]
    for worker in workers:
        worker.start()
    while any(worker.is_alive() for worker in workers):
        if (fleet := reader.read()).state is not None:
            seen.append(fleet.state.count)
        time.sleep(0.005)
    assert [worker.exitcode for worker in workers] == [0] * 3
    assert sm.load_folder(tmp_path).count == 3 * rows >= seen[-1]
    assert seen == sorted(seen)
    assert "retired" in names(tmp_path)


def test_a_fold_that_another_overtakes_publishes_nothing(tmp_path, monkeypatch):
    sm.Snapshots(filled(sm.BinaryMetrics(), *draw()), tmp_path).close()
    archive = compaction._archive

    def overtaken(*arguments):
        monkeypatch.setattr(compaction, "_archive", archive)
        sm.Snapshots(filled(sm.BinaryMetrics(), 1, 0.5), tmp_path).close()
        return archive(*arguments)

    monkeypatch.setattr(fcntl, "flock", no_lock_is_ever_held)
    monkeypatch.setattr(compaction, "_archive", overtaken)
    sm.Snapshots(sm.BinaryMetrics(), tmp_path).close()
    assert sm.load_folder(tmp_path).count == 501


def test_a_writer_on_another_host_is_given_an_hour(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError("no locks here")

    live = filled(sm.BinaryMetrics(), *draw())
    monkeypatch.setattr(fcntl, "flock", unsupported)
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(snapshot_file, "this_host", lambda: "elsewhere")
        far = sm.Snapshots(live, tmp_path, every=DAY)
    with far, sm.Snapshots(sm.BinaryMetrics(), tmp_path) as near:
        assert names(tmp_path) == ["worker", "worker"]
        age(tmp_path, 4000, ".*")
        near.flush()
        assert names(tmp_path) == ["retired", "worker"]
        live.update(1, 0.5)
    assert (sm.load_folder(tmp_path), staging.names_in(tmp_path)) == (live, set())


def test_a_folder_that_is_away_for_a_while_gets_no_row_twice(tmp_path):
    folder = tmp_path / "live"
    with sm.Snapshots(live := filled(sm.BinaryMetrics(), *draw()), folder) as writer:
        folder.rename(tmp_path / "unmounted")
        filled(live, 1, 0.5), writer.flush()
        assert sm.load_folder(folder) == live
        shutil.rmtree(folder)
        (tmp_path / "unmounted").rename(folder)
        live.update(1, 0.5)
    assert sm.load_folder(folder) == live


def test_each_earlier_deploy_is_folded_into_one_file(tmp_path):
    for threshold in (0.1, 0.2):
        deploy = [filled(sm.BinaryMetrics(thresholds=[threshold]), 1, 0.5) for _ in range(3)]
        for writer in [sm.Snapshots(live, tmp_path) for live in deploy]:
            writer.close()
    with sm.Snapshots(sm.BinaryMetrics(), tmp_path):
        assert names(tmp_path) == ["retired", "retired", "worker"]
    assert sm.load_folder(tmp_path).count == 6


def test_large_windows_and_those_of_the_release_age_out_but_never_early(tmp_path):
    def tidied_at(time):
        sm.Snapshots(filled(windows(), 1, 0.5, key=1, time=time), tmp_path).close()
        return {path.name for path in tmp_path.glob("*.npz")}

    y, s = draw(rows=60_000)
    large = filled(windows(), y, s, key=(s * 1e6).astype(int) % 20, time=0)
    sm.Snapshots(large, tmp_path).close()
    large.save(tmp_path / "worker-1-0af2a93bc30f.npz")
    (tmp_path / "worker-damaged.npz").write_bytes(b"junk")
    old = {path.name for path in tmp_path.glob("*.npz")}
    age(tmp_path, 4000)
    assert old < tidied_at(3000)  # A log is being replayed, and their rows are still in view.
    age(tmp_path, -4000)
    assert old < tidied_at(DAY)  # They were just written, so this writer's clock may be fast.
    age(tmp_path, 4000)
    assert old & tidied_at(DAY) == {"worker-damaged.npz"}


AS_USER = """
import os, sys, streammetrics as sm
folder, user, umask = sys.argv[1], int(sys.argv[2]), int(sys.argv[3], 8)
live = sm.Window(sm.BinaryMetrics())
live.update([0, 1], [0.1, 0.9])
with sm.Snapshots(live.copy(), sys.argv[4]):  # Load all that is needed while it can be read.
    sm.load_folder(sys.argv[4])
os.setgroups([]), os.setgid(user), os.setuid(user), os.umask(umask)
try:
    for _ in range(3):
        sm.Snapshots(live.copy(), folder).close()
    print(sm.load_folder(folder).count)
except (OSError, ValueError) as error:
    print(error)
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be two users")
def test_two_users_share_a_folder_or_are_told_why_not(tmp_path):
    with tempfile.TemporaryDirectory() as folder:

        def run(user, umask):
            return python(AS_USER, folder, user, umask, tmp_path).strip()

        Path(folder).chmod(0o1777)  # As /tmp: none can remove another's files.
        assert [run(user, "022") for user in (2001, 2002)] == ["6", "12"]
        assert names(Path(folder)) == ["retired"] * 2 + ["worker"] * 2
        assert run(2001, "077") == "18"
        assert run(2002, "022").startswith(f"cannot read {folder}/")
        assert sm.load_folder(folder).count == 24
        Path(folder).chmod(0o755)
        assert run(2002, "022").startswith(f"[Errno 13] Permission denied: '{folder}")


def write_until_killed(folder, number, progress):
    """Each row's score is its writer's number, and the progress says which rows are safe."""
    writer = sm.Snapshots(live := sm.BinaryMetrics(), folder, every=3600)
    while True:
        progress[2 * number + 1] += 1
        live.update(1, float(number))
        writer.flush()
        progress[2 * number] += 1


@pytest.mark.parametrize("seconds", [5, pytest.param(240, marks=pytest.mark.slow)])
def test_writers_that_are_killed_at_random_while_others_fold(seconds, tmp_path):
    context, rng = multiprocessing.get_context("forkserver"), random.Random(0)
    context.set_forkserver_preload([__name__])
    progress, numbers = context.RawArray("q", 200_000), itertools.count()

    def started():
        worker = context.Process(
            target=write_until_killed, args=[tmp_path, next(numbers), progress]
        )
        worker.start()
        return worker

    def assert_each_row_is_there_once(read):
        safe, state = np.array(progress[::2]), read()
        counted, points = np.zeros_like(safe), state.sweep()
        counted[points.threshold.astype(int)] = np.diff(points.tp, prepend=0)
        assert (safe <= counted).all()
        assert (counted <= progress[1::2]).all()

    def whole_reading():
        """While files are replaced too fast, a reader keeps to its last one, and says so."""
        fleet = reader.read()
        assert all("keep being replaced" in problem for problem in fleet.problems.values())
        return not fleet.problems and [fleet.state]

    workers, reader = [started() for _ in range(4)], FolderReader(tmp_path)
    eventually(lambda: progress[0])
    until = time.monotonic() + seconds
    try:
        while time.monotonic() < until:
            time.sleep(rng.random() / 10)
            (victim := workers.pop(rng.randrange(4))).kill()
            victim.join()
            workers.append(started())
            assert_each_row_is_there_once(lambda: eventually(whole_reading)[0])
    finally:
        for worker in workers:
            worker.kill()
            worker.join()
    with sm.Snapshots(sm.BinaryMetrics(), tmp_path, every=0.1):
        eventually(lambda: names(tmp_path) == ["retired", "worker"])
    assert_each_row_is_there_once(lambda: sm.load_folder(tmp_path))
    assert list(tmp_path.glob(".*")) == []
