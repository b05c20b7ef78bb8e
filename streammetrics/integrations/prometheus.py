"""A `prometheus_client` collector for any object or folder, with alert rules and a dashboard."""

from __future__ import annotations

import dataclasses
import logging
import os
import re
import threading
from collections.abc import Iterable, Mapping
from importlib import resources
from itertools import chain
from typing import NamedTuple, TypeVar

from streammetrics.accumulators.mergeable import Mergeable
from streammetrics.analysis.breakdown import Reportable
from streammetrics.analysis.monitor import Monitor, check_readouts
from streammetrics.integrations import series
from streammetrics.integrations.series import Sample
from streammetrics.readouts import naming
from streammetrics.runtime.aliases import PathLike
from streammetrics.runtime.extras import needs_extra
from streammetrics.snapshots.fleet import Fleet
from streammetrics.snapshots.reader import FolderReader

with needs_extra("prometheus"):
    from prometheus_client.core import Metric
    from prometheus_client.registry import Collector

__all__ = ["MetricsCollector", "alert_rules", "grafana_dashboard"]

logger = logging.getLogger("streammetrics")

Source = Reportable | PathLike
_Option = TypeVar("_Option")


class _Model(NamedTuple):
    source: Reportable | FolderReader
    scores: Mergeable | None
    monitor: Monitor

    def read(self, folders: bool) -> Fleet:
        source = self.source
        if isinstance(source, FolderReader):
            fleet = source.read() if folders else Fleet(folder="")
            for warning in fleet.warnings():
                logger.warning("%r", warning)
        else:
            fleet = Fleet(source)
        return fleet if self.scores is None else dataclasses.replace(fleet, scores=self.scores)


class MetricsCollector(Collector):
    """Exposes an accumulator, Window, Decay, Segments or LabelJoin, or a folder of snapshots.

    There is a gauge for each key of `compute()`, but `count` is `rows`: Prometheus reserves that
    suffix. Drift, falls in quality and the series that the shipped alert rules need come with them.

    Args:
        source: One of those, or a dict of them by name, which becomes the label `model`. Then
            `threshold`, `reference` and `scores` may be dicts by the same names.
        namespace: The start of each series' name.
        threshold: Where rates are read, if not at the source's own.
        reference: Healthy rows to compare with. With Segments, each segment has its own.
        scores: A ScoreHistogram, or a Window or Segments of one, that counts every score as it is
            made. Drift and the estimate then need not wait for labels.
        metrics: Read-outs such as "fpr@tpr=0.95". Each is the gauge `readout` with that `name`.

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
        source: Source | Mapping[str, Source],
        namespace: str = "streammetrics",
        *,
        threshold: float | Mapping[str, float] | None = None,
        reference: Mergeable | Mapping[str, Mergeable] | None = None,
        scores: Mergeable | Mapping[str, Mergeable] | None = None,
        metrics: Iterable[str] = (),
    ) -> None:
        self._namespace = _checked_namespace(namespace)
        self._asked = [metrics] if isinstance(metrics, str) else list(metrics)
        sources = source if isinstance(source, Mapping) else {"": source}
        if not all(isinstance(name, str) and (name or len(sources) == 1) for name in sources):
            raise ValueError(f"models must be named by text; got {list(sources)!r:.200}")
        all_scores = _by_model(scores, sources, "scores")
        references = _by_model(reference, sources, "reference")
        thresholds = _by_model(threshold, sources, "threshold")
        self._looking = threading.Lock()
        self._models = {
            name: self._checked(
                each, all_scores.get(name), references.get(name), thresholds.get(name)
            )
            for name, each in sources.items()
        }

    def _checked(
        self,
        source: Source,
        scores: Mergeable | None,
        reference: Mergeable | None,
        threshold: float | None,
    ) -> _Model:
        """Fail now, not at the first scrape. What a folder will hold is not known yet."""
        for name, given in (("scores", scores), ("reference", reference)):
            if not isinstance(given, Mergeable | None):
                raise TypeError(
                    f"{name} must be an accumulator, Window, Decay or Segments; got {given!r:.100}"
                )
        monitor = Monitor(reference, threshold, self._asked)
        if not isinstance(source, str | os.PathLike):
            check_readouts(source, threshold, self._asked)
            return _Model(source, scores, monitor)
        for name in self._asked:
            naming.check_known(name)
        return _Model(FolderReader(source, reference=reference), scores, monitor)

    def describe(self) -> Iterable[Metric]:
        """The metric families, for a registry to check as it registers. It reads no folder."""
        return self._families(folders=False)

    def collect(self) -> Iterable[Metric]:
        """The metric families as of now. A registry calls this at each scrape.

        >>> from streammetrics import BinaryMetrics
        >>> collector = MetricsCollector(BinaryMetrics(), "churn")
        >>> names = [family.name for family in collector.collect()]
        >>> "churn_rows" in names, names == [family.name for family in collector.describe()]
        (True, True)
        """
        return self._families(folders=True)

    def _families(self, folders: bool) -> list[Metric]:
        with self._looking:
            looks = {name: m.monitor.look(m.read(folders)) for name, m in self._models.items()}
        own = {n: chain(series.of_look(k), series.of_status(k.status)) for n, k in looks.items()}
        return families(own, self._namespace)


def families(
    by_model: Mapping[str, Iterable[Sample]], namespace: str = "streammetrics"
) -> list[Metric]:
    found: dict[str, Metric] = {}
    for label, samples in zip(series.distinct(by_model), by_model.values(), strict=True):
        common = {"model": label} if label else {}
        for name, about, value, labels, is_counter in samples:
            name = f"{namespace}_{name}"
            if name not in found:
                found[name] = Metric(name, about, "counter" if is_counter else "gauge")
            found[name].add_sample(name + "_total" * is_counter, common | labels, value)
    return list(found.values())


def alert_rules(namespace: str = "streammetrics") -> str:
    """Return a rules file for Prometheus, on the series of a collector with this `namespace`.

    >>> "churn_snapshot_age_seconds" in alert_rules("churn")
    True
    """
    return _shipped("alerts.yml", namespace)


def grafana_dashboard(namespace: str = "streammetrics") -> str:
    """Return a dashboard's JSON for Grafana, on the series of a collector with this `namespace`.

    >>> import json
    >>> "panels" in json.loads(grafana_dashboard())
    True
    """
    return _shipped("dashboard.json", namespace)


def _shipped(name: str, namespace: str) -> str:
    text = resources.files(__package__).joinpath(name).read_text()
    return text.replace("streammetrics_", f"{_checked_namespace(namespace)}_")


def _checked_namespace(namespace: str) -> str:
    if not re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_]*", namespace):
        raise ValueError(f"namespace must be letters, digits and underscores; got {namespace!r}")
    return namespace


def _by_model(
    given: _Option | Mapping[str, _Option] | None, models: Iterable[str], argument: str
) -> Mapping[str, _Option | None]:
    if not isinstance(given, Mapping):
        return dict.fromkeys(models, given)
    if unknown := set(given) - set(models):
        raise ValueError(f"{argument} names {unknown.pop()!r}, which is not one of the models")
    return given
