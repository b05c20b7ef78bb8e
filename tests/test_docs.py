"""The README, the manual, the docstrings and the examples, followed as written."""

import doctest
import importlib
import inspect
import os
import pickle
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.readouts.catalog import CATALOG
from tests.servers import get, running
from tests.support import ROOT, binary, draw, eventually, filled, free_port, program, python

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def fenced(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def blocks(page, language):
    return fenced(page.read_text(), language)


def test_the_readmes_example():
    (example,) = blocks(PAGES[0], "python")
    assert "2,000,000 rows" in python(example)


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guide")
    output(folder, "-c", *blocks(ROOT / "docs/guide/data.md", "python"))
    return folder / "digits.csv"


def run_in_a_shell(session):
    """Each `$` starts a command, and the lines up to the next are what it prints."""
    steps = re.findall(r"(?ms)^\$ (.*?[^\\]\n)(.*?)(?=^\$ |\Z)", session)
    script, shown = map("".join, zip(*steps, strict=True))
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    strict = "-c" if "$?" in script else "-ec"
    done = subprocess.run(["sh", strict, script], env=os.environ | path, capture_output=True)
    assert done.returncode == 0, done.stderr
    printed = done.stdout.decode()
    assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "pycon")], ids=lambda p: p.name)
def test_the_manuals_examples(page, digits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(digits, tmp_path)
    test = doctest.DocTestParser().get_doctest(
        "\n".join(blocks(page, "pycon")), {}, page.name, None, 0
    )
    assert doctest.DocTestRunner().run(test).failed == 0
    Path("gate.toml").write_text("".join(blocks(page, "toml")))
    for session in blocks(page, "console"):
        run_in_a_shell(session)


@pytest.mark.parametrize(
    ("place", "expected"),
    [(0, 'segment="c"} 0.86'), (1, "\nstreammetrics_rows 1.0")],
)
def test_the_guides_commands_to_follow_a_log(digits, tmp_path, place, expected):
    page, port = ROOT / "docs/guide/monitoring.md", free_port()
    shutil.copy(digits, tmp_path)
    (log,), lately = blocks(page, "json"), str(time.time() - 900)
    (tmp_path / "log.jsonl").write_text(re.sub(r"2026[^\"]*", lately, log))
    command = shlex.split(blocks(page, "sh")[place])
    with running(sys.executable, "-m", *command, "--port", port, cwd=tmp_path):
        eventually(lambda: expected in get(f"http://127.0.0.1:{port}/metrics"))
        assert "Live metrics" in get(f"http://127.0.0.1:{port}")


def test_the_references_lists_are_those_of_the_code():
    """If not, run docs/generate.py."""
    generate = runpy.run_path(ROOT / "docs/generate.py")
    pages = [page.read_text() for page in PAGES if "<!-- generated" in page.read_text()]
    assert len(pages) == 2
    assert list(map(generate["rewritten"], pages)) == pages
    assert generate["DEFINITIONS"].keys() <= CATALOG.keys()


def test_the_help_groups_every_option_by_job():
    helps = [output(ROOT, "-m", "streammetrics", name, "--help") for name in ("eval", "follow")]
    for text in helps:
        assert "Labels and scores:\n  --" in text
        assert set(re.findall(r"(?m)^  (--\S+)", text.partition("Other options:")[2])) <= {
            "--config",
            "--help",
        }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/recipes/*.py")), ids=lambda p: p.stem)
def test_the_recipes(path, tmp_path):
    """Each ends by asserting its result."""
    assert "\nassert " in path.read_text()
    output(tmp_path, path)


def output(folder, *arguments):
    engine = {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    command = [sys.executable, *arguments]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | engine, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout


def example(name, folder):
    return output(folder, ROOT / "examples" / f"{name}.py")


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


MIGRATING = (ROOT / "docs" / "migrating.md").read_text()
SNIPPETS = re.findall(r"^\| `(.+?)` \| `(.+?)` \|$", MIGRATING, re.MULTILINE)


@pytest.mark.parametrize(("theirs", "ours"), SNIPPETS, ids=[row[0] for row in SNIPPETS])
def test_each_row_of_the_migration_guide_gives_the_peers_value(theirs, ours):
    import keras
    import torch
    from sklearn import metrics
    from torchmetrics import classification

    from streammetrics.integrations.keras import KerasMetric
    from streammetrics.integrations.torch import TorchMetric

    (y, s), (c, p), tags = draw(), draw("multiclass"), draw("multilabel")
    names = vars(classification) | vars(keras.metrics) | vars(metrics)
    names |= {
        "sm": sm,
        "TorchMetric": TorchMetric,
        "KerasMetric": KerasMetric,
        "y": y,
        "s": s,
        "c": c,
        "p": p,
        "t": tags[0],
        "q": tags[1],
    }
    names |= {"m": binary(y, s), "k": filled(sm.MulticlassMetrics(3), c, p)}
    rows = (c, p) if "Multiclass" in ours else tags if "Multilabel" in ours else (y, s)

    def value(snippet):
        found = eval(snippet, names)
        if isinstance(found, torch.nn.Module):
            found = pickle.loads(pickle.dumps(found))
            found.update(*map(torch.tensor, rows[::-1]))
            return found.compute().numpy()
        if isinstance(found, keras.Metric):
            found = type(found).from_config(found.get_config())
            found.update_state(*rows)
            return np.asarray(found.result())
        return np.hstack(found) if isinstance(found, tuple) else found

    binned = "KerasMetric" in ours or "thresholds=200" in theirs
    np.testing.assert_allclose(value(ours), value(theirs), atol=0.02 if binned else 1e-6)


def test_the_migration_guide_has_no_row_that_is_not_run():
    assert len(SNIPPETS) == len(re.findall(r"^\| `", MIGRATING, re.MULTILINE)) > 30


INTEGRATIONS = ("torch", "keras", "dask", "spark", "prometheus", "sklearn")
PUBLIC = ["streammetrics", "streammetrics.report"]
PUBLIC += [f"streammetrics.integrations.{name}" for name in INTEGRATIONS]


def exports(module):
    found = importlib.import_module(module)
    return {name: getattr(found, name) for name in found.__all__}


def members(export):
    """The functions behind a class's public methods and properties, less other libraries' own."""
    found = {}
    for base in reversed(getattr(export, "__mro__", ())):
        for name, member in vars(base).items():
            function = getattr(member, "fget", getattr(member, "__func__", member))
            public = not name.startswith("_") or name in ("__init__", "__getitem__")
            if public and inspect.isfunction(function):
                found[name] = function
    return {name: f for name, f in found.items() if f.__module__.startswith("streammetrics")}


def code_in(thing):
    """Pytest runs the doctests, and `test_sparks_docstring` runs the one fenced example."""
    text = inspect.cleandoc(thing.__doc__ or "")
    examples = doctest.DocTestParser().get_examples(text)
    running = [each.source for each in examples if not each.options.get(doctest.SKIP)]
    is_sparks = thing.__module__ == "streammetrics.integrations.spark"
    return "".join(running + fenced(text, "python") * is_sparks)


def unexplained(function, text):
    """The arguments that neither have an entry under `Args:` nor are named in backticks."""
    prose = text.partition(">>> ")[0]
    arguments = inspect.signature(function).parameters.keys() - {"self", "cls"}
    return sorted(a for a in arguments if not re.search(rf"`{a}`|^ +\**{a}: ", prose, re.MULTILINE))


@pytest.mark.parametrize("module", PUBLIC)
def test_each_public_name_has_a_docstring_that_names_its_arguments(module):
    faults = {}
    for name, export in exports(module).items():
        functions = {"": export} if inspect.isfunction(export) else members(export)
        for member, function in functions.items():
            text = (function.__doc__ or "") + (export.__doc__ or "") * (member == "__init__")
            faults[name, member] = unexplained(function, text) if text else "no docstring"
    assert {where: fault for where, fault in faults.items() if fault} == {}


@pytest.mark.parametrize("module", PUBLIC)
def test_a_signature_names_its_types_and_does_not_spell_them_out(module):
    for export in exports(module).values():
        for function in [export] if inspect.isfunction(export) else members(export).values():
            assert "_SupportsArray" not in str(inspect.signature(function)), function


@pytest.mark.parametrize("module", PUBLIC)
def test_each_public_name_appears_in_an_example(module):
    """A member must appear in an example of its own class, so that a namesake does not count."""
    unshown = []
    for name, export in exports(module).items():
        own = members(export)
        code = "".join(map(code_in, [export, *own.values()]))
        # Only `evaluate` and `load` make an Evaluation, so its example has no cause to name it.
        patterns = {name: r"\bevaluate\(" if name == "Evaluation" else rf"\b{name}\b"}
        patterns |= {f"{name}.{m}": rf"\.{m}\b" for m in own if not m.startswith("_")}
        unshown += [what for what, pattern in patterns.items() if not re.search(pattern, code)]
    assert unshown == []


def test_sparks_docstring(tmp_path):
    """It is no doctest, since it needs Java, and leaves a JVM in its process."""
    program("java")
    code = code_in(exports("streammetrics.integrations.spark")["accumulate"])
    assert "\nassert " in code
    output(tmp_path, "-c", code)
