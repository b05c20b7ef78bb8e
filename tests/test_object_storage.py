"""Shards and snapshots on a real S3 server."""

# ruff: noqa: F811

import re
import signal
import time

import fsspec
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import streammetrics as sm
from streammetrics.shards import remote
from streammetrics.snapshots.reader import FolderReader
from tests.logs import LOG
from tests.object_store import s3, s3_server  # noqa: F401
from tests.servers import get, serving
from tests.support import binary, draw, eventually, filled, python


def test_save_and_load(s3):
    url = f"{s3.url}/a b/é.npz"
    for seed in range(2):
        binary(*draw(seed=seed)).save(url)
        assert sm.load(url, expect=sm.BinaryMetrics) == binary(*draw(seed=seed))
    assert sm.from_bytes(s3.fs.cat_file(url)) == sm.load(url)
    binary(*draw()).save(f"{s3.url}/a b/other.npz")
    assert sm.load_folder(f"{s3.url}/a b/") == binary(*draw(seed=1)) + binary(*draw())


def test_errors_name_the_url_and_the_cause(s3, monkeypatch):
    s3.fs.pipe_file(f"{s3.url}/worker-1.npz", b"junk")
    for read in (lambda: sm.load(f"{s3.url}/worker-1.npz"), lambda: sm.load_folder(s3.url)):
        with pytest.raises(ValueError, match=f"{s3.url}/worker-1.npz: it is damaged"):
            read()
    with pytest.raises(FileNotFoundError, match=f"{s3.url}/none.npz"):
        sm.load(f"{s3.url}/none.npz")
    with pytest.raises(ValueError, match="no snapshots"):
        sm.load_folder(f"{s3.url}/none")
    with pytest.raises(ValueError, match="not known: s4"):
        sm.Snapshots(sm.BinaryMetrics(), "s4://bucket/live")
    monkeypatch.setitem(fsspec.config.conf, "s3", s3.server.options | {"secret": "wrong"})
    with pytest.raises(PermissionError, match=s3.url):
        sm.Snapshots(sm.BinaryMetrics(), s3.url)


def test_file_urls_are_paths_and_passwords_are_never_shown(tmp_path):
    with sm.Snapshots(live := sm.BinaryMetrics(), f"file://{tmp_path}/live"):
        live.update(*draw())
    live.save(f"file://{tmp_path}/shard.npz")
    assert sm.load_folder(tmp_path / "live") == sm.load(f"file://{tmp_path}/shard.npz") == live
    assert remote.shown("sftp://me:p@ss@host/a:b@c") == "sftp://me@host/a:b@c"


def test_forked_writers_each_replace_their_own_file_and_serve_merges_them(s3):
    with serving(s3.url) as site:
        complaints = python(
            """
            import os, sys, streammetrics as sm
            sys.stderr = sys.stdout
            live = sm.Segments(sm.Window(sm.BinaryMetrics()))
            writer = sm.Snapshots(live, sys.argv[1], every=0.05)
            live.update([1] * 5, [0.9] * 5, key="a")
            for _ in range(2):
                if os.fork() == 0:
                    live.update([0, 0], [0.1, 0.9], key=["a", "b"])
                    sys.exit()
                assert os.wait()[1] == 0
            writer.flush()
            """,
            s3.url,
            PYTHONWARNINGS="ignore::DeprecationWarning",
        )
        assert complaints == ""
        eventually(lambda: "\nstreammetrics_rows 9.0\n" in get(f"{site}/metrics"))
    assert {key: part.count for key, part in sm.load_folder(s3.url).items()} == {"a": 7, "b": 2}
    assert [name[:7] for name in s3.names()] == ["worker-"] * 3
    assert [writer.closed for writer in FolderReader(s3.url).read().writers] == [True] * 3


def test_a_file_goes_once_all_its_rows_have_aged_out(s3):
    def window():
        return sm.Window(sm.BinaryMetrics(), span=0.5, step=0.1)

    sm.Snapshots(filled(window(), [1, 0], [0.9, 0.1]), s3.url).close()
    sm.Snapshots(filled(sm.ScoreHistogram(), [0.5]), s3.url).close()  # These rows never age.
    window().save(f"{s3.url}/reference.npz")
    before, reader = set(s3.names()), FolderReader(s3.url)
    assert reader.read().counters["rows"] == 2
    with sm.Snapshots(live := window(), s3.url, every=0.05):
        time.sleep(2.5)
        assert before < set(s3.names())  # No newer row has aged the first file's yet.
        live.update(1, 0.5)
        eventually(lambda: before - set(s3.names()))
    fleet = reader.read()
    assert (len(s3.names()), fleet.strays) == (3, ("reference.npz",))
    assert (fleet.state.count, fleet.scores.count, fleet.counters["rows"]) == (1, 1, 3)


def test_no_row_is_lost_and_no_update_waits_while_the_store_is_down(s3, caplog):
    (y, s), live = draw(rows=4000), sm.Segments(sm.Window(sm.BinaryMetrics()))
    batches, reader = iter(np.split(np.arange(4000), 100)), FolderReader(s3.url)

    def feed(count):
        for _ in range(count):
            rows = next(batches)
            live.update(y[rows], s[rows], key=rows % 3)
            time.sleep(0.01)

    with sm.Snapshots(live, s3.url, every=0.05) as writer:
        feed(20)
        writer.flush()
        assert reader.read().state.count == 800
        s3.server.send(signal.SIGSTOP)  # It hangs, so an update that waited for it would too.
        feed(40)
        s3.server.stop()
        try:
            feed(40)
            eventually(lambda: f"cannot write a snapshot to {s3.url}" in caplog.text)
            stale = reader.read()
            assert stale.state.count == 800
            assert f"cannot read {s3.url}" in stale.problems[s3.url]
            with pytest.raises(OSError, match=s3.url):
                writer.close()
        finally:
            s3.server.start()
        eventually(lambda: reader.read().state == live)
        eventually(lambda: "again, with all rows" in caplog.text)
    assert sm.load_folder(s3.url) == live
    assert live.count == 4000


def test_a_file_that_is_newer_than_the_last_listing_is_read(s3):
    for files in (1, 2):
        s3.fs.pipe_file(f"{s3.url}/d/{files}.parquet", LOG.to_parquet())
        for source in (f"{s3.url}/d/*.parquet", f"{s3.url}/d"):
            assert sm.evaluate(source, label="y", score="new").to_dict()["count"] == 2000 * files


@pytest.mark.parametrize("inner", ["/dir", "/dir/", "/dir/*.csv", "", "/"])
def test_a_url_with_an_account(inner):
    class WithAccount(MemoryFileSystem):
        """As Azure's, whose paths have the container and lack the account."""

        protocol, store, pseudo_dirs = "account", {}, [""]

        @classmethod
        def _strip_protocol(cls, path):
            return re.sub(r"^account://|@[^/]*", "", path).rstrip("/")

    fsspec.register_implementation("account", WithAccount, clobber=True)
    WithAccount().pipe({f"box/dir/{n}.csv": LOG[n::2].to_csv().encode() for n in (0, 1)})
    found = sm.evaluate(f"account://box@me.example{inner}", label="y", score="new")
    assert found.metrics() == sm.evaluate(LOG, label="y", score="new").metrics()
