"""The docs' tables come from pytest-benchmark's JSON."""

import re

from benchmarks import tables
from tests.support import ROOT


def result(contender, seconds):
    return {
        "fullname": f"benchmarks/test_a.py::test[{contender}]",
        "name": contender,
        "group": "Work",
        "stats": {"min": seconds},
        "extra_info": {"contender": contender, "calls": 2, "note": ""},
    }


def test_only_the_tables_with_results_are_rewritten():
    page = "<!-- test_a -->old<!-- end -->\n<!-- test_b -->kept<!-- end -->"
    run = {"benchmarks": [result("ours", 0.002), result("peer", 0.5)], "figures": []}
    assert tables.rewritten(page, [run]).splitlines()[4:] == [
        "| Work | ours | 1 ms |  |",
        "|  | peer | 250 ms | 250\N{MULTIPLICATION SIGN} |",
        "",
        "<!-- end -->",
        "<!-- test_b -->kept<!-- end -->",
    ]


def test_each_file_of_benchmarks_has_its_table():
    files = {path.stem for path in (ROOT / "benchmarks").glob("test_*.py")}
    assert set(re.findall(r"<!-- (test_\w+) -->", tables.PAGE.read_text())) == files
