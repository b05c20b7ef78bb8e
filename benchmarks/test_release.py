"""Updates beside those of the last release, so that none gets slower unnoticed."""

import io
import json
import os
import subprocess
import sys
import tarfile

import pytest

from benchmarks.conftest import duration
from tests.support import ROOT

LAST_RELEASE = "620e5cc"
TURNS = 5


def test_against_the_last_release(figure, tmp_path):
    archive = subprocess.run(
        ["git", "archive", LAST_RELEASE, "streammetrics"], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"the git history does not reach {LAST_RELEASE}")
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
            f"{work}: now; at {LAST_RELEASE}",
            f"{duration(now)}; {duration(then)}; {now / then:.2f}x the time",
        )
