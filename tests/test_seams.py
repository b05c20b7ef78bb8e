"""The tests of the design: what a change has to touch."""

import ast
import json
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from prometheus_client import CollectorRegistry
from sklearn.metrics import class_likelihood_ratios

import streammetrics as sm
from streammetrics.cli import main
from streammetrics.integrations.prometheus import MetricsCollector
from streammetrics.integrations.torch import TorchMetric
from streammetrics.readouts import catalog
from streammetrics.report import render_report
from streammetrics.runtime.threads import cpu_quota
from tests.support import ROOT, binary, draw, filled, python
from tests.test_docs import blocks

SOURCES = sorted((ROOT / "streammetrics").rglob("*.py"))
# Public in Python, or hooks that a framework documents for subclasses.
NOT_OURS = {"_replace", "_make", "_asdict", "_fields", "_getframe", "_exit", "_repr_html_"}
NOT_OURS |= {"_current_frames"}


def test_a_new_metric_is_one_function_and_one_line(monkeypatch, tmp_path, capsys):
    def top_score(reading):
        return float(reading.histogram.lower.max(initial=0))

    line = catalog.Readout("top_score", "Top score", top_score, shown="detail")
    monkeypatch.setitem(catalog.CATALOG, "top_score", line)
    y, s = draw()
    m, top = binary(y, s), s.max()
    assert m.compute(metrics=["top_score"]) == {"top_score": top}
    metric = TorchMetric(m, "top_score")
    assert (metric(torch.tensor(s), torch.tensor(y)), metric.higher_is_better) == (top, True)
    a, b = (filled(sm.Segments(m), y, scores, key=np.arange(500) % 5) for scores in (s, s / 2))
    assert sm.compare(a, b, "top_score").difference == top / 2
    assert m.bootstrap("top_score", seed=0).high == top
    assert f"Top score</th><td>{top:.4f}" in render_report(m)
    registry = CollectorRegistry()
    registry.register(MetricsCollector(m))
    assert registry.get_sample_value("streammetrics_top_score") == top
    m.save(tmp_path / "m.npz")
    command = ["show", str(tmp_path / "m.npz"), "--json", "--require", "top_score>1"]
    monkeypatch.setattr(sys, "argv", ["streammetrics", *command])
    with pytest.raises(SystemExit, match="3"):
        main()
    assert json.loads(capsys.readouterr().out)["top_score"] == top


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(ValueError, match="is it average_precision"):
        sm.BinaryMetrics().compute(metrics=["avg_precision"])
    with pytest.raises(ValueError, match="not a read-out of multiclass"):
        sm.MulticlassMetrics(3).compute(metrics=["subset_accuracy"])


def test_no_module_reads_anothers_underscore_names():
    strays = []
    for path in SOURCES:
        nodes = list(ast.walk(ast.parse(path.read_text())))
        own = {n.name for n in nodes if isinstance(n, ast.FunctionDef)}
        stored = [n for n in nodes if isinstance(getattr(n, "ctx", None), ast.Store)]
        own |= {getattr(n, "attr", None) or getattr(n, "id", None) for n in stored}
        used = {n.attr for n in nodes if isinstance(n, ast.Attribute)}
        used |= {a.name for n in nodes if isinstance(n, ast.ImportFrom) for a in n.names}
        private = {name for name in used if name.startswith("_") and not name.endswith("__")}
        strays += [(path.name, name) for name in private - own - NOT_OURS]
    assert strays == []


def test_load_checks_and_types_what_it_is_told_to_expect(tmp_path):
    filled(sm.Window(sm.BinaryMetrics()), *draw()).save(tmp_path / "w.npz")
    assert sm.load(tmp_path / "w.npz", expect=sm.Window).count == 500
    with pytest.raises(ValueError, match="w.npz: it holds Window, not Decay"):
        sm.load(tmp_path / "w.npz", expect=sm.Decay)
    program = """
import numpy, pandas, torch, streammetrics as sm
reveal_type(sm.load("w.npz", expect=sm.Window).span)
reveal_type(sm.Segments(sm.Window(sm.BinaryMetrics()))["a"].view().roc_auc())
sm.BinaryMetrics().update(torch.ones(2), numpy.ones(2), sample_weight=[1, 2], mask=pandas.Series())
sm.BinaryMetrics().update([1], {"not": "scores"})
"""
    (tmp_path / "program.py").write_text(program)
    # With the project's settings, it finds the cache that `make lint` has left.
    code = "import sys, mypy.api; print(mypy.api.run(sys.argv[1:])[0])"
    lines = python(code, tmp_path / "program.py", timeout=600).splitlines()
    lines = [line for line in lines if "program.py:" in line]
    assert [line.split(":")[1] for line in lines if "arg-type" in line] == ["6"]
    assert sum("float" in line for line in lines if "Revealed" in line) == 2


def test_the_contributing_guides_metric(monkeypatch):
    adding, testing = blocks(ROOT / "CONTRIBUTING.md", "python")
    names = vars(catalog) | {"draw": draw, "binary": binary, "approx": pytest.approx}
    names["class_likelihood_ratios"] = class_likelihood_ratios
    exec(adding + testing, names)
    monkeypatch.setitem(catalog.CATALOG, "likelihood_ratio", names["line"])
    names["test_likelihood_ratio"]()
    y, s = draw()
    found = sm.evaluate(
        pd.DataFrame({"y": y, "p": s}), label="y", score="p", metric="likelihood_ratio"
    ).to_dict()
    assert 1 < found["intervals"]["likelihood_ratio"][0] < found["likelihood_ratio"]


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/pod/app", {"pod/cpu.max": "50000 100000", "pod/app/cpu.max": "max 100000"}, 1),
        (
            "4:cpu,cpuacct:/docker/id\n3:memory:/docker/id",
            {"cpu,cpuacct/cpu.cfs_quota_us": "300000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            3,
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, sys.maxsize),
        ("", {}, sys.maxsize),
    ],
)
def test_threads_respect_a_containers_quota(tmp_path, membership, files, cores):
    for name, text in ({"own": membership} | files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpu_quota(tmp_path / "own", tmp_path) == cores
