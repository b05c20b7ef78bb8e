"""The README, the manual and the examples, followed as written."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.support import ROOT, draw, program, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_the_readmes_example():
    (example,) = blocks(PAGES[0], "python")
    assert "2,000,000 rows" in python(example)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "pycon")], ids=lambda p: p.name)
def test_the_manuals_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(
        "\n".join(blocks(page, "pycon")), {}, page.name, None, 0
    )
    assert doctest.DocTestRunner().run(test).failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_manuals_commands(tmp_path):
    y, s = draw()
    rows = pd.DataFrame(dict.fromkeys(["y", "a", "b"], y) | {"country": "de", "pet": "cat"})
    rows[["p", "old", "new", "cat", "dog", "fox", "p_a", "p_b"]] = s[:, None].repeat(8, axis=1)
    rows["when"] = pd.date_range("2024-01-01", periods=len(y), freq="h")
    (tmp_path / "logs").mkdir()
    rows.to_csv(tmp_path / "log.csv")
    rows.to_parquet(tmp_path / "logs" / "1.parquet")
    (script,) = blocks(ROOT / "docs" / "cli.md", "sh")
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["sh", "-ec", script], cwd=tmp_path, env=os.environ | path, capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")


def example(name, folder):
    engine = {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    command = [sys.executable, ROOT / "examples" / f"{name}.py"]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | engine, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout


def test_the_demo_agrees_with_scikit_learn(tmp_path):
    figures = re.findall(
        r"(\d\.\d{12}) +(\d\.\d{12})(?: +(\S+) to (\S+))?\n", example("demo", tmp_path)
    )
    assert [(ours == exact, low) for ours, exact, low, _ in figures[:2]] == [(True, "")] * 2
    assert [low <= exact <= high for _, exact, low, high in figures[2:]] == [True] * 2
    assert "Is it a 5?" in (tmp_path / "build/demo/report.html").read_text()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("segmentation", r"epoch 2: mean IoU 0\.[6-9]\d+ over 153,600 pixels"),
        ("lightning_fit", r"'roc_auc': 0\.8"),
        ("dask_compare", r"difference=0\.01\d+, low=0\.01"),
        ("spark_ml", r"region 0: AUC 0\.8\d+ over 16,667 rows"),
    ],
)
def test_examples(name, expected, tmp_path):
    if name == "spark_ml":
        program("java")
    assert re.search(expected, example(name, tmp_path))


def test_the_plots_example(tmp_path):
    example("plots", tmp_path)
    assert (tmp_path / "plots.png").read_bytes().startswith(b"\x89PNG")
