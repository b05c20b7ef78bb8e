"""Results as one flat table."""

import datetime
from collections.abc import Iterator

import pyarrow as pa

from streammetrics.analysis.findings import Findings
from streammetrics.analysis.results import Results
from streammetrics.tables.periods import moment_at


def as_table(results: Results) -> pa.Table:
    rows = [row for model in results.models for row in _rows(results, model)]
    names = dict.fromkeys(name for row in rows for name in row)
    by, zone = _by(results), next(iter(results.found.values())).get("timezone", "UTC")
    # A user's column must not take the place of one of ours.
    titles = {f"by {name}": f"by_{name}" if name in names else name for name in by}
    types = dict.fromkeys(("model", "segment", *titles), pa.string()) | {
        "period": pa.timestamp("us", zone)
    }
    return pa.table(
        {
            titles.get(name, name): pa.array([row.get(name) for row in rows], types.get(name))
            for name in names
        }
    )


def _rows(results: Results, model: str) -> Iterator[Findings]:
    breakdown, found, query = results.models[model], results.found[model], results.query
    by = _by(results)

    def row(segment: str | None, start: float | None, figures: Findings) -> Findings:
        key = None if segment is None else breakdown.segments[segment].key
        values = key if isinstance(key, tuple) and len(by) > 1 else [key] * len(by)
        flat: Findings = {"model": model or None, "segment": segment}
        flat |= {f"by {name}": value for name, value in zip(by, values, strict=False)}
        period = None if start is None else moment_at(start, datetime.UTC)
        numbers = {
            k: v for k, v in figures.items() if isinstance(v, int | float) or k in query.asked
        }
        for name, ends in figures["intervals"].items():
            low, high = ends or (float("nan"),) * 2
            numbers |= {f"{name}.low": low, f"{name}.high": high}
        return flat | {"period": period} | numbers

    yield row(None, None, results.of_part(model, breakdown.total))
    yield from (row(each["name"], None, each) for each in found.get("segments", ()))
    for start, each in zip(breakdown.total.periods, found.get("periods", ()), strict=True):
        yield row(None, start, each)
    for name, segment in breakdown.segments.items():
        for start, part in segment.periods.items():
            yield row(name, start, results.of_part(model, part))


def _by(results: Results) -> list[str]:
    counts = next(iter(results.models.values())).counts
    return counts.by if counts else []
