"""Print, as JSON, the best times of a full accumulator. Any release can run this."""

import itertools
import json
import timeit

import torch

import streammetrics as sm
from benchmarks.rows import binary_rows


def main():
    sm.set_max_threads(1)
    y, s = binary_rows(10_000_000)
    metrics = sm.BinaryMetrics()
    metrics.update(y, s)
    batches = list(
        zip(torch.tensor(y[:256_000]).long().split(256), torch.tensor(s).split(256), strict=False)
    )
    rows = list(zip(y[:20_000].astype(bool).tolist(), s[:20_000].tolist(), strict=True))

    def each(arguments):
        for _ in itertools.starmap(metrics.update, arguments):
            pass

    work = {
        "10,000,000 rows": (lambda: metrics.update(y, s), 1),
        "10,000,000 rows into a new accumulator": (lambda: sm.BinaryMetrics().update(y, s), 1),
        "256 rows as tensors": (lambda: each(batches), len(batches)),
        "One row": (lambda: each(rows), len(rows)),
    }
    print(
        json.dumps(
            {name: min(timeit.repeat(f, number=1, repeat=15)) / n for name, (f, n) in work.items()}
        )
    )


if __name__ == "__main__":
    main()
