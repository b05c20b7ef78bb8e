"""Rewrite the tables of docs/reference/benchmarks.md from pytest-benchmark's JSON.

Run it as ``python -m benchmarks.tables FILE...``. A table lies between ``<!-- test_x -->`` and
``<!-- end -->``, and stays as it is if that file of benchmarks has no result.
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs" / "reference" / "benchmarks.md"
UNITS = {"s": 1, "ms": 1e-3, "µs": 1e-6}


def duration(seconds):
    unit = next((unit for unit, size in UNITS.items() if seconds >= size), "µs")
    return f"{seconds / UNITS[unit]:.3g} {unit}"


def table(header, rows):
    """Without the columns that are empty."""
    used = [at for at in range(len(header)) if any(row[at] for row in rows)]
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line[at] for at in used)} |\n" for line in lines) if rows else ""


def race_rows(work, results):
    times = [each["stats"]["min"] / each["extra_info"]["calls"] for each in results]
    for at, (each, seconds) in enumerate(zip(results, times, strict=True)):
        ratio = f"{float(f'{seconds / times[0]:.2g}'):g}\N{MULTIPLICATION SIGN}" if at else ""
        about = each["extra_info"]
        yield ["" if at else work, about["contender"], duration(seconds), ratio, about["note"]]


def tables(runs):
    """Return each file's tables. Of the same measurement, the last run's counts."""
    races, figures = defaultdict(lambda: defaultdict(dict)), defaultdict(dict)
    for run in runs:
        for each in run["benchmarks"]:
            file = Path(each["fullname"].partition("::")[0]).stem
            races[file][each["group"]][each["name"]] = each
        for each in run["figures"]:
            figures[each["file"]][each["name"]] = each["value"]
    found = {}
    for file in {*races, *figures}:
        rows = [row for work, by in races[file].items() for row in race_rows(work, [*by.values()])]
        both = (
            table(["Work", "Contender", "Time", "Ratio", "Note"], rows),
            table(["Measurement", "Result"], [*figures[file].items()]),
        )
        found[file] = "\n".join(filter(None, both))
    return found


def rewritten(page, runs):
    found = tables(runs)

    def block(old):
        return f"<!-- {old[1]} -->\n\n{found[old[1]]}\n<!-- end -->" if old[1] in found else old[0]

    return re.sub(r"(?s)<!-- (test_\w+) -->.*?<!-- end -->", block, page)


if __name__ == "__main__":
    runs = [json.loads(Path(path).read_text()) for path in sys.argv[1:]]
    PAGE.write_text(rewritten(PAGE.read_text(), runs))
