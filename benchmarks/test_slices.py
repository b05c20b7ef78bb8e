"""The slice finder beside sliceline, each as a whole process on the same file."""

import json

import pyarrow as pa
import pytest
from pyarrow import parquet

from benchmarks.processes import COMMAND_LINE, process
from benchmarks.slices import COLUMNS, table

# It needs categories and a loss for each row, so it gets tenths of each number, and the log loss.
SLICELINE = """
    import sys, numpy, pandas, sliceline
    columns = sys.argv[2].split(",")
    rows = pandas.read_parquet(sys.argv[1], columns=[*columns, "y", "new"])
    for name in columns[10:]:
        rows[name] = pandas.qcut(rows[name], 10, labels=False).astype("int8")
    loss = -numpy.log(numpy.where(rows.y, rows.new, 1 - rows.new))
    finder = sliceline.Slicefinder(alpha=0.99, k=10, max_l=1, verbose=False)
    print(finder.fit(rows[columns].to_numpy(), loss).top_slices_[:1])
"""


@pytest.mark.parametrize("millions", [1, 10])
def test_slices(figure, tmp_path, millions):
    path, columns = tmp_path / "rows.parquet", ",".join(COLUMNS)
    parts = (pa.table(table(seed, 1_000_000, "weak")) for seed in range(millions))
    with parquet.ParquetWriter(path, (first := next(parts)).schema) as file:
        for part in (first, *parts):
            file.write_table(part)
    name = f"{millions},000,000 rows by 15 columns"
    for question, options in {
        "one model": ["--score", "new"],
        "two models": ["--score", "old,new"],
        "12 weeks": ["--score", "new", "--time", "week"],
    }.items():
        command = "eval", path, "--label", "y", "--slices", columns, *options, "--json"
        seconds, memory, printed = process(COMMAND_LINE, *command, runs=2 if millions == 1 else 1)
        named = [each["column"] for each in json.loads(printed)["slices"][:1]]
        assert named == (["c0"] if "week" not in options else [])
        figure(f"Slices of {name}, {question}", f"{seconds:.1f} s, {memory:,.0f} MB")
    seconds, memory, _ = process(SLICELINE, path, columns)
    figure(f"sliceline at one level, {name}", f"{seconds:.1f} s, {memory:,.0f} MB")
