"""Installs as a user would make them, in new environments outside the checkout."""

import re
import shlex
import subprocess
import sys
import time
import tomllib

import numpy as np
import pandas as pd
import pytest

from tests.servers import get, running
from tests.support import ROOT, eventually, free_port, program
from tests.test_docs import blocks

NEWEST = "python3.14"
pytestmark = pytest.mark.package


def run(folder, *command, check=True):
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    assert not (check and done.returncode), (done.stdout + done.stderr)[-6000:]
    return done


def run_the_readmes_commands(folder, command):
    gate, follow = (
        shlex.split(block.replace("\\\n", ""))[1:]
        for block in blocks(ROOT / "README.md", "sh")
        if block.startswith("streammetrics ")
    )
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    old, new, country = rng.normal(y / 4), rng.normal(2 * y), rng.choice(["de", "fr"], len(y))
    table = pd.DataFrame({"clicked": y, "old": old, "new": new, "country": country})
    more = {"age": rng.integers(18, 80, len(y)), "device": rng.choice(["phone", "desk"], len(y))}
    table.assign(**more).to_csv(folder / "predictions.csv", index=False)
    run(folder, command, *gate)
    assert "better" in (folder / "report.html").read_text()

    scored = pd.DataFrame({"request": table.index, "p": new, "ts": time.time(), "country": country})
    labelled = pd.DataFrame({"request": table.index, "y": y})
    log = "".join(part.to_json(orient="records", lines=True) for part in (scored, labelled))
    (folder / "log.jsonl").write_text(log)
    with running(command, *follow, "--port", port := free_port(), cwd=folder):
        site = f"http://127.0.0.1:{port}"
        eventually(lambda: "streammetrics_rows 400" in get(f"{site}/metrics"))
        assert "<html" in get(site)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_core_alone_then_extras(source, tmp_path):
    """The wheel goes on this Python, which in CI is the oldest, and the URL on the newest."""
    run(tmp_path, sys.executable if source == "wheel" else program(NEWEST), "-m", "venv", "env")
    python, command = tmp_path / "env/bin/python", tmp_path / "env/bin/streammetrics"
    install = [python, "-m", "pip", "install", "--no-compile"]
    if source == "wheel":
        run(tmp_path, python, "-m", "pip", "wheel", "--no-deps", ROOT)
        url = next(tmp_path.glob("*.whl")).as_uri()
        needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
        oldest = [re.sub(">=(.*)", r"==\1.0", need) for need in needs]
        pins = oldest if sys.version_info < (3, 13) else []  # They have no builds for later ones.
    else:
        program("git")
        # Older pips refuse `name @ url` without a host.
        url, pins = f"git+{ROOT.as_uri()}".replace(":///", "://localhost/"), []

    run(tmp_path, *install, f"streammetrics @ {url}", *pins)
    example = blocks(ROOT / "README.md", "python")[0]
    assert "2,000,000 rows" in run(tmp_path, python, "-c", example).stdout
    assert "streammetrics[cli]" in run(tmp_path, command, "--help", check=False).stderr
    for extra in ("torch", "keras", "dask", "spark", "prometheus", "sklearn"):
        failure = run(
            tmp_path, python, "-c", f"import streammetrics.integrations.{extra}", check=False
        )
        assert f"streammetrics[{extra}]" in failure.stderr

    run(tmp_path, *install, "pytest", "hypothesis", "pandas", "scikit-learn", *pins)
    both_sides = ["a_join_may_change_sides_at_any_call", "fingerprints", "sorted_cells"]
    tests = [f"tests/test_{topic}.py" for topic in ("bins", "many_classes", "merging")]
    tests += [f"tests/test_plain.py::test_{name}" for name in both_sides if pins]
    run(ROOT, python, "-m", "pytest", "-o", f"cache_dir={tmp_path}", *tests)

    run(tmp_path, *install, f"streammetrics[cli] @ {url}")
    (tmp_path / "rows.csv").write_text("y,p\n0,0.1\n0,0.4\n1,0.35\n1,0.8\n")
    run(tmp_path, command, "eval", "rows.csv", "--label", "y", "--score", "p", "--report", "r.html")
    assert "0.7500" in (tmp_path / "r.html").read_text()
    run_the_readmes_commands(tmp_path, command)
