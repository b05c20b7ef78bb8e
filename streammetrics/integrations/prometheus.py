"""A `prometheus_client` collector."""

import logging
import os
import re
import time
from collections.abc import Iterable, Iterator

from streammetrics.accumulators.base import Accumulator
from streammetrics.accumulators.per_class import PerClassMetrics
from streammetrics.aliases import PathLike
from streammetrics.extras import needs_extra
from streammetrics.monitor.folder import read_fleet
from streammetrics.monitor.join import LabelJoin
from streammetrics.monitor.pairing import COUNTERS
from streammetrics.readouts import naming
from streammetrics.report.findings import (
    Findings,
    Parts,
    Reportable,
    by_class,
    details,
    headlines,
    named,
    unfold,
    worst_drift,
)

with needs_extra("prometheus"):
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
    from prometheus_client.registry import Collector

__all__ = ["MetricsCollector"]

logger = logging.getLogger("streammetrics")


class MetricsCollector(Collector):
    """Exposes an accumulator, Window, Decay, Segments or LabelJoin, or a folder of snapshots.

    The gauges are `namespace` plus the keys of `compute()`, but for `count`, which is `rows`:
    Prometheus reserves that suffix. With a `reference` accumulator, drift is exposed too. Each
    read-out in `metrics`, such as "fpr@tpr=0.95", is the gauge `readout` with that `name` label.

    >>> from prometheus_client import CollectorRegistry
    >>> from streammetrics import BinaryMetrics
    >>> m, registry = BinaryMetrics(), CollectorRegistry()
    >>> registry.register(MetricsCollector(m))
    >>> m.update([0, 1], [0.2, 0.9])
    >>> registry.get_sample_value("streammetrics_roc_auc")
    1.0
    """

    def __init__(
        self,
        source: Reportable | PathLike,
        namespace: str = "streammetrics",
        *,
        threshold: float | None = None,
        reference: Accumulator | None = None,
        metrics: Iterable[str] = (),
    ) -> None:
        if not re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_]*", namespace):
            raise ValueError(
                f"namespace must be letters, digits and underscores; got {namespace!r}"
            )
        self._asked = [metrics] if isinstance(metrics, str) else list(metrics)
        # Fail now, not at the first scrape. What a folder will hold is not known yet.
        if isinstance(source, str | os.PathLike):
            for name in self._asked:
                naming.check_known(name)
        else:
            self._named(unfold(source, periods=False).total, threshold)
        self._source, self._namespace = source, namespace
        self._threshold, self._reference = threshold, reference

    def collect(self) -> Iterator[Metric]:
        state = self._source
        if isinstance(state, str | os.PathLike):
            merged, problems, written_at = read_fleet(state)
            for problem in problems.values():
                logger.warning("%r", problem)
            yield self._gauge("snapshots", "Snapshot files merged.", len(written_at))
            yield self._gauge("snapshots_damaged", "Snapshot files left out.", len(problems))
            if merged is None:
                return
            state, age = merged, time.time() - max(written_at.values())
            yield self._gauge("snapshot_age_seconds", "Age of the newest snapshot.", age)
        if isinstance(state, LabelJoin):
            yield self._gauge("join_pending", "Predictions that wait for a label.", state.pending)
            yield self._gauge("join_pending_labels", "Labels that wait.", state.pending_labels)
            for name in COUNTERS:
                yield self._counter(f"join_{name}", f"LabelJoin.{name}.", getattr(state, name))
        yield from self._metrics(state)

    def _metrics(self, state: Reportable) -> Iterator[Metric]:
        parts = unfold(state, live=True, periods=False)
        total, segments, overflow = parts.total, parts.segments, parts.overflow
        yield from self._gauges(
            "", [headlines(total, self._threshold) | details(total, self._threshold)]
        )
        yield self._counter("rows_skipped", "Invalid rows that were left out.", parts.skipped)
        if (dropped := parts.dropped) is not None:
            yield self._counter("rows_dropped", "Rows that came too late for the window.", dropped)
        if isinstance(total, PerClassMetrics):
            yield from self._gauges("class", by_class(total, self._threshold))
        if overflow is not None:
            rows = [{"name": name} | headlines(part, self._threshold) for name, part in segments]
            yield from self._gauges("segment", rows)
            yield self._gauge("overflow_rows", "Rows that are in no segment.", overflow.count)
        try:
            yield from self._readouts(parts)
        except ValueError as error:
            logger.warning("a named read-out does not apply: %r", str(error))
        if self._reference is not None:
            try:
                moved = worst_drift(self._reference, total)
            except ValueError as error:
                logger.warning("drift from the reference cannot be measured: %r", str(error))
            else:
                yield from self._gauges("", [{f"drift_{k}": v for k, v in moved.items()}])

    def _named(self, metrics: Accumulator, threshold: float | None) -> Findings:
        found = named(metrics, threshold, self._asked)
        if lists := [name for name, value in found.items() if isinstance(value, list)]:
            raise ValueError(f"{lists[0]} gives a value per class, and a gauge holds one number")
        return found

    def _readouts(self, parts: Parts) -> Iterator[Metric]:
        for prefix, rows in (("", [("", parts.total)]), ("segment", parts.segments)):
            labels, name = (
                ["name", prefix][: 1 + bool(prefix)],
                "_".join(filter(None, [self._namespace, prefix, "readout"])),
            )
            family = GaugeMetricFamily(name, "A named read-out of the rows in view.", labels=labels)
            for segment, metrics in rows:
                for readout, value in self._named(metrics, self._threshold).items():
                    family.add_metric([readout, segment][: len(labels)], value)
            if family.samples:
                yield family

    def _gauges(self, label: str, rows: list[Findings]) -> Iterator[Metric]:
        """Breakdowns get names of their own, so that no query mixes them with the total."""
        for key in (key for row in rows[:1] for key in row if key != "name"):
            name = "_".join(
                filter(None, [self._namespace, label, "rows" if key == "count" else key])
            )
            about = f"The {key.replace('_', ' ')} of the rows in view{label and f', by {label}'}."
            family = GaugeMetricFamily(name, about, labels=[label] if label else [])
            for row in rows:
                family.add_metric([row["name"]] if label else [], row[key])
            yield family

    def _gauge(self, name: str, about: str, value: float) -> Metric:
        return GaugeMetricFamily(f"{self._namespace}_{name}", about, value)

    def _counter(self, name: str, about: str, value: float) -> Metric:
        return CounterMetricFamily(f"{self._namespace}_{name}", about, value)
