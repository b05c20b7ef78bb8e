"""The collector's series."""

import os
import subprocess

import numpy as np
import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

import streammetrics as sm
from streammetrics.integrations.prometheus import MetricsCollector
from streammetrics.snapshots.reader import FolderReader
from tests.stored import examples
from tests.support import binary, blank, draw, filled, program


def registry_of(source, **options):
    registry = CollectorRegistry()
    registry.register(MetricsCollector(source, **options))
    return registry


def test_collector_values():
    y, s = draw("multiclass")
    live = sm.Segments(sm.Window(blank("multiclass", on_invalid="skip")))
    value = registry_of(live, reference=filled(blank("multiclass"), y, s)).get_sample_value
    live.update(y, s, key=[1, "1", None, 'a"\n'] * 125)
    live.update([0, 9], s[:2], key=1, time=0)
    assert value("streammetrics_roc_auc") == live.total().view().roc_auc()
    assert (
        value("streammetrics_class_recall", {"class": "2"}) == live.total().view().recall(None)[2]
    )
    for name in ("1", "'1'", "(missing)", 'a"\n'):
        assert value("streammetrics_segment_rows", {"segment": name}) == 125
    names = ("rows", "rows_dropped_total", "rows_skipped_total", "drift_ks")
    assert [value(f"streammetrics_{name}") for name in names] == [500, 1, 1, 0]


@pytest.mark.parametrize("name", examples())
def test_promtool_accepts_the_metrics_of_every_object(name):
    text = generate_latest(registry_of(examples()[name]))
    assert b"streammetrics_rows " in text
    done = subprocess.run(
        [program("promtool"), "check", "metrics"], input=text, capture_output=True
    )
    assert done.returncode == 0, done.stderr


def test_named_read_outs_are_gauges():
    y, s = draw()
    live = filled(sm.Segments(sm.BinaryMetrics()), y, s, key=np.arange(500) % 2)
    registry, name = registry_of(live, metrics=["fpr@tpr=0.95", "mcc"]), "fpr@tpr=0.95"
    found = [
        registry.get_sample_value("streammetrics_readout", {"name": name}),
        registry.get_sample_value("streammetrics_segment_readout", {"name": name, "segment": "1"}),
    ]
    assert found == [m.compute(metrics=[name])[name] for m in (live.total(), live[1])]
    checked = [program("promtool"), "check", "metrics"]
    subprocess.run(checked, input=generate_latest(registry), check=True)
    for source in (live, "a folder"):
        with pytest.raises(ValueError, match="is it mcc"):
            MetricsCollector(source, metrics=["mc"])


def scraped(source, **options):
    """Each sample's value by name and labels, once promtool has accepted them all."""
    text = generate_latest(registry_of(source, **options))
    subprocess.run([program("promtool"), "check", "metrics"], input=text, check=True)
    families = text_string_to_metric_families(text.decode())
    samples = [sample for family in families for sample in family.samples]
    found = {
        (
            s.name.removeprefix("streammetrics_"),
            *(f"{k}={v}" for k, v in sorted(s.labels.items())),
        ): s.value
        for s in samples
    }
    assert len(found) == len(samples), "a series comes twice"
    return found


def test_odd_keys_and_classes_give_no_series_twice():
    odd = [
        1,
        "1",
        "'1'",
        None,
        "None",
        "(missing)",
        "\ud800",
        "\\ud800",
        "\udc00",
        "",
        b"1",
        "b'1'",
        (1, "a"),
    ]
    live = filled(sm.Segments(sm.Window(sm.BinaryMetrics())), *draw(rows=len(odd)), key=odd)
    rows = {
        labels: value
        for (name, *labels), value in scraped(live).items()
        for labels in labels
        if name == "segment_rows"
    }
    assert list(rows.values()) == [1] * len(odd)
    assert {"segment=(1, 'a')", "segment=1"} <= set(rows)
    classes = sm.MulticlassMetrics([name for name in odd if name is not None])
    assert sum(key[0] == "class_recall" for key in scraped(classes)) == len(odd) - 1


def test_each_named_part_of_a_key_gets_a_label():
    names = ["country", "user.device", "user_device", "model", "2 pays", "__x"]
    live = sm.Segments(sm.BinaryMetrics(), names=names)
    live.update([0, 1], [0.1, 0.9], key=[("de", "\ud800", None, 4, 5, 6), None])
    live += filled(sm.Segments(sm.BinaryMetrics()), 1, 0.5, key="unnamed")
    first, unnamed, missing = (key[1:] for key in scraped({"a": live}) if key[0] == "segment_rows")
    assert [label for label in first if not label.startswith("segment=")] == [
        "country=de",
        "key_2_pays=5",
        "key___x=6",
        "key_model=4",
        "key_user_device=(missing)",
        "model=a",
        "user_device=\\ud800",
    ]
    assert unnamed == ("model=a", "segment=unnamed")
    assert "country=(missing)" in missing


def test_several_models_each_with_its_own_options(tmp_path):
    (y, s), (c, p) = draw(), draw("multiclass")
    sm.Snapshots(filled(sm.Window(blank("multiclass")), c, p), tmp_path).close()
    found = scraped(
        {"fraud": binary(y, s), "topic": tmp_path},
        threshold={"fraud": 0.7},
        reference={"fraud": binary(y, s)},
        scores={"fraud": filled(sm.ScoreHistogram(), s[:100] / 2)},
        metrics=["ks"],
    )
    assert found["recall", "model=fraud"] == binary(y, s).confusion(0.7).recall
    assert found["accuracy", "model=topic"] == np.mean(p.argmax(axis=1) == c)
    assert (found["scores", "model=fraud"], found["flagged", "model=fraud"]) == (100, 0)
    assert found["drift_p_value", "model=fraud"] < 1e-9
    assert found["readout", "model=fraud", "name=ks"] == binary(y, s).ks()
    assert ("snapshots", "model=fraud") not in found
    with pytest.raises(ValueError, match="'frod', which is not one of the models"):
        MetricsCollector({"fraud": binary(y, s)}, threshold={"frod": 0.7})
    with pytest.raises(TypeError, match="reference must be"):
        MetricsCollector(tmp_path, reference="reference.npz")


def test_registering_reads_no_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(FolderReader, "read", lambda reader: pytest.fail("the folder was read"))
    registry = CollectorRegistry(auto_describe=True)
    registry.register(MetricsCollector(tmp_path))
    with pytest.raises(ValueError, match="Duplicated"):
        registry.register(MetricsCollector(tmp_path))


@pytest.mark.parametrize("folder", ["", "not yet"])
def test_an_empty_folder_is_infinitely_stale(tmp_path, folder):
    found = scraped(os.path.join(tmp_path, folder))
    assert (found["snapshots",], found["snapshot_age_seconds",]) == (0, np.inf)


def test_counters_do_not_fall_as_rows_age_out_and_keys_leave():
    live = sm.Segments(sm.Window(sm.BinaryMetrics(on_invalid="skip")), max_segments=1)
    value = registry_of(live).get_sample_value
    for day in range(1, 4):
        live.update([0, 1, 1, 1], [0.1, 0.9, np.nan, 0.5], key=day, time=[day * 86400] * 3 + [0])
        names = ("counted", "skipped", "dropped")
        assert [value(f"streammetrics_rows_{name}_total") for name in names] == [2 * day, day, day]
        assert live.keys() == [day]
