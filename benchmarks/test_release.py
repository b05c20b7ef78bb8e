"""What exactness costs once a stream has outgrown it, beside the release that only binned."""

import io
import json
import os
import subprocess
import sys
import tarfile

import pytest

from benchmarks.conftest import duration
from tests.support import ROOT

BINNED_RELEASE = "3940b37"
TURNS = 5


def test_against_the_binned_release(figure, tmp_path):
    archive = subprocess.run(
        ["git", "archive", BINNED_RELEASE, "streammetrics"], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"the git history does not reach {BINNED_RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path, filter="data")
    runs = {ROOT: [], tmp_path: []}
    for source in [*runs] * TURNS:
        command = [sys.executable, ROOT / "benchmarks" / "steady.py"]
        path = {"PYTHONPATH": os.pathsep.join(map(str, [source, ROOT]))}
        printed = subprocess.check_output(command, env=os.environ | path)
        runs[source].append(json.loads(printed))
    for work in runs[ROOT][0]:
        now, then = (min(run[work] for run in some) for some in runs.values())
        figure(
            f"{work}: now; at {BINNED_RELEASE}",
            f"{duration(now)}; {duration(then)}; {now / then:.2f}x the time",
        )
