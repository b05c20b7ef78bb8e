"""A folder's `_total` series count each row once, and as what it is."""

import shutil
import time

import streammetrics as sm
from streammetrics.integrations.prometheus import MetricsCollector
from streammetrics.snapshots.reader import FolderReader
from tests.support import draw, filled


def scrape(collector):
    samples = (sample for family in collector.collect() for sample in family.samples)
    return {each.name.removeprefix("streammetrics_"): each.value for each in samples}


def job(folder):
    sm.Snapshots(filled(sm.BinaryMetrics(), [1], [0.5]), folder).close()


def test_rows_that_are_all_late_count_as_dropped_and_their_writer_is_named(tmp_path):
    live, reader = sm.Window(sm.BinaryMetrics(), 600, 60, delay=300), FolderReader(tmp_path)
    with sm.Snapshots(live, tmp_path) as writer:
        reader.read()
        for lag, dropped, named in [(1800, 500, 1), (1700, 1000, 1), (700, 1000, 0)]:
            live.update(*draw(), time=time.time() - lag)
            writer.flush()
            for fleet in (reader.read(), reader.read()):
                assert fleet.counters["dropped"] == dropped
                assert [fleet.writers[0].name in each for each in fleet.warnings()] == [1] * named
            assert FolderReader(tmp_path).read().counters["dropped"] == 0  # They may have aged.


def test_scores_are_not_rows_once_the_labelled_files_have_gone(tmp_path):
    scores, collector = sm.ScoreHistogram(), MetricsCollector(tmp_path)
    scrape(collector)
    job(tmp_path)
    assert scrape(collector)["rows_counted_total"] == 1
    for path in tmp_path.glob("*.npz"):
        path.unlink()
    with sm.Snapshots(scores, tmp_path):
        scores.update(draw()[1])
    found = scrape(collector)
    assert (found["rows_counted_total"], found["scores_counted_total"]) == (1, 500)
    assert scrape(MetricsCollector(tmp_path))["rows_counted_total"] == 0


def test_files_that_are_folded_while_out_of_sight_count_once(tmp_path):
    reader = FolderReader(folder := tmp_path / "live")
    for jobs in (1, 4, 7):
        job(folder)
        assert reader.read().counters["rows"] == jobs
        folder.rename(tmp_path / "away")
        reader.read()
        (tmp_path / "away").rename(folder)
        job(folder)
        job(folder)
        assert reader.read().counters["rows"] == jobs + 2


def test_rows_after_a_reset_are_all_new(tmp_path):
    live, reader = sm.BinaryMetrics(), FolderReader(tmp_path)
    with sm.Snapshots(live, tmp_path) as writer:
        for total in (500, 1000, 1500):
            live.reset()
            live.update(*draw())
            for _ in range(2):
                writer.flush()
                assert reader.read().counters["rows"] == total


def test_an_archive_of_others_in_a_wiped_folder_takes_no_rows_from_a_writer(tmp_path):
    folder = tmp_path / "live"
    with sm.Snapshots(filled(sm.BinaryMetrics(), *draw()), folder):
        shutil.rmtree(folder)
        job(folder)
        job(folder)
        assert list(folder.glob("retired-*"))
    assert sm.load_folder(folder).count == 502


def test_a_reference_alone_in_the_folder_is_not_live_data(tmp_path):
    reference = filled(sm.BinaryMetrics(), *draw())
    reference.save(tmp_path / "reference.npz")
    assert scrape(MetricsCollector(tmp_path))["rows"] == 500
    collector = MetricsCollector(tmp_path, reference=reference)
    assert "rows" not in scrape(collector)
    job(tmp_path)
    assert scrape(collector)["rows_counted_total"] == 1
