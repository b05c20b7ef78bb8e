"""The slice finder beside sliceline, each as a whole process on the same file."""

import json
from functools import partial

import pyarrow as pa
from pyarrow import parquet

from benchmarks.processes import COMMAND_LINE, job
from benchmarks.racing import of_processes, timed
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


QUESTIONS = {
    "one model": ["--score", "new"],
    "one model in 12 weeks": ["--score", "new", "--time", "week"],
    "two models": ["--score", "old,new"],
}


def searches(millions, folder):
    path, columns = folder / "rows.parquet", ",".join(COLUMNS)
    parts = (pa.table(table(seed, 1_000_000, "weak")) for seed in range(millions))
    with parquet.ParquetWriter(path, (first := next(parts)).schema) as file:
        for part in (first, *parts):
            file.write_table(part)

    def names_first(expected, printed):
        return [each["column"] for each in json.loads(printed)["slices"][:1]] == expected

    for options in QUESTIONS.values():
        command = "eval", path, "--label", "y", "--slices", columns, *options, "--json"
        yield job(
            COMMAND_LINE, *command, check=partial(names_first, ["c0"] * ("week" not in options))
        )
    yield job(SLICELINE, path, columns)


test = timed(
    of_processes(
        "10,000,000 rows by 15 columns", [*QUESTIONS, "sliceline, one model"], partial(searches, 10)
    )
)
