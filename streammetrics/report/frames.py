"""Results as one flat table."""

import datetime
from collections.abc import Iterator

import pyarrow as pa

from streammetrics.report.findings import Findings, sliced
from streammetrics.report.results import Results

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


def as_table(results: Results) -> pa.Table:
    rows = [row for model in results.parts for row in _rows(results, model)]
    names = dict.fromkeys(name for row in rows for name in row)
    by = results.counts.by
    # A user's column must not take the place of one of ours.
    titles = {f"by {name}": f"by_{name}" if name in names else name for name in by}
    types = dict.fromkeys(("model", "segment", *titles), pa.string()) | {
        "period": pa.timestamp("us", "UTC")
    }
    return pa.table(
        {
            titles.get(name, name): pa.array([row.get(name) for row in rows], types.get(name))
            for name in names
        }
    )


def _rows(results: Results, model: str) -> Iterator[Findings]:
    parts, found = results.parts[model], results.found[model]
    query, by = results.query, results.counts.by
    keys = dict(zip((name for name, _ in parts.segments), parts.keys, strict=True))

    def row(segment: str | None, start: float | None, figures: Findings) -> Findings:
        key = None if segment is None else keys[segment]
        values = key if isinstance(key, tuple) and len(by) > 1 else [key] * len(by)
        flat: Findings = {"model": model or None, "segment": segment}
        flat |= {f"by {name}": value for name, value in zip(by, values, strict=False)}
        period = None if start is None else _EPOCH + datetime.timedelta(seconds=start)
        numbers = {
            k: v for k, v in figures.items() if isinstance(v, int | float) or k in query.asked
        }
        for name, ends in figures["intervals"].items():
            low, high = ends or (float("nan"),) * 2
            numbers |= {f"{name}.low": low, f"{name}.high": high}
        return flat | {"period": period} | numbers

    usual = sliced(parts.total, query.threshold, query.asked)
    ranges = {
        k: v for k, v in found["intervals"].items() if k in usual["intervals"] or k in query.ranged
    }
    total = usual | {key: found[key] for key in usual if key in found} | {"intervals": ranges}
    yield row(None, None, total)
    yield from (row(each["name"], None, each) for each in found.get("segments", ()))
    for (start, _), each in zip(parts.periods, found.get("periods", ()), strict=True):
        yield row(None, start, each)
    for segment in keys:
        for start, part in parts.segment_periods.get(segment, ()):
            yield row(
                segment,
                start,
                sliced(part, query.threshold, query.asked, query.ranged, (), not parts.cluster),
            )
