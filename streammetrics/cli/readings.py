"""Every source of a server as of one moment, which all its routes share."""

import dataclasses
import logging
import time
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from prometheus_client.core import Metric
from prometheus_client.exposition import choose_encoder

from streammetrics.accumulators.mergeable import Mergeable, state_of
from streammetrics.analysis import live_gate
from streammetrics.analysis.breakdown import counted_in
from streammetrics.analysis.findings import Findings
from streammetrics.analysis.monitor import Look, Monitor
from streammetrics.analysis.query import Query
from streammetrics.analysis.results import Results
from streammetrics.integrations import series
from streammetrics.integrations.prometheus import families
from streammetrics.integrations.series import Sample
from streammetrics.readouts import naming
from streammetrics.snapshots.fleet import Fleet

logger = logging.getLogger("streammetrics")

Source = Callable[[], Fleet]

# While no row comes, the figures are worked out anew for at most this share of the time.
_IDLE_SHARE = 0.005
_END = b"# EOF\n"


class _Families(NamedTuple):
    """As much of a registry as an encoder needs."""

    found: list[Metric]

    def collect(self) -> list[Metric]:
        return self.found


@dataclasses.dataclass
class _Figures:
    """What takes long, and stays as it is while the rows do."""

    states: list[object]
    looks: dict[str, Look]
    comparison: Results | None
    requirements: list[Findings]
    due_at: float
    encoded: dict[str, bytes] = dataclasses.field(default_factory=dict)


class Reading:
    def __init__(self, looks: dict[str, Look], figures: _Figures, began: float) -> None:
        self.looks, self._figures, self._began = looks, figures, began
        self.comparison, self.requirements = figures.comparison, figures.requirements

    def exposed(self, accepted: str) -> tuple[str, bytes]:
        """The content type and the series, in the format that a scraper accepts."""
        encoder, kind = choose_encoder(accepted)
        encoded, looks = self._figures.encoded, self.looks.items()
        if kind not in encoded:
            found = families({name: series.of_status(look.status) for name, look in looks})
            differences = self.comparison.differences if self.comparison else ()
            found += families({"": series.of_gate(differences, self.requirements)})
            encoded[kind] = encoder(_Families(found)).removesuffix(_END)
        about = "How long ago the server began to read what it serves."
        age = Sample("reading_age_seconds", about, time.monotonic() - self._began)
        found = families({name: series.of_look(look) for name, look in looks})
        return kind, encoded[kind] + encoder(_Families(found + families({"": [age]})))


class Readings:
    """With `same_rows`, each later model is compared with the first."""

    def __init__(
        self,
        sources: Mapping[str, Source],
        query: Query,
        references: Mapping[str, Mergeable],
        same_rows: bool,
    ) -> None:
        for name in query.metric:
            naming.check_known(name)
        self._sources, self._query, self._same_rows = dict(sources), query, same_rows
        threshold = query.threshold if isinstance(query.threshold, float) else None
        self._monitors = {n: Monitor(references.get(n), threshold, query.metric) for n in sources}
        self._figures: _Figures | None = None
        self._logged: set[str] = set()

    def next(self) -> Reading:
        began = time.monotonic()
        fleets = {name: source() for name, source in self._sources.items()}
        oldest = min(fleet.read_at for fleet in fleets.values())
        began = max(began, time.monotonic() - max(time.time() - oldest, 0))
        self._log_what_is_new(fleets.values())
        states, last = _states(fleets.values()), self._figures
        if last and began < last.due_at and [*map(id, states)] == [*map(id, last.states)]:
            looks = {n: self._monitors[n].look(f, last.looks[n]) for n, f in fleets.items()}
            return Reading(looks, last, began)
        began_to_count = time.thread_time()
        comparison = live_gate.compared(fleets, self._query) if self._same_rows else None
        requirements = live_gate.judged(fleets, self._query)
        looks = {name: self._monitors[name].look(fleet) for name, fleet in fleets.items()}
        due_at = time.monotonic() + (time.thread_time() - began_to_count) / _IDLE_SHARE
        self._figures = _Figures(states, looks, comparison, requirements, due_at)
        return Reading(looks, self._figures, began)

    def _log_what_is_new(self, fleets: Iterable[Fleet]) -> None:
        warnings = {warning for fleet in fleets for warning in fleet.warnings()}
        for warning in sorted(warnings - self._logged):
            logger.warning("%r", warning)
        self._logged = warnings


def _states(fleets: Iterable[Fleet]) -> list[object]:
    """States never change, so the same objects are the same rows."""
    return [
        None if each is None or fleet.backlog is None else state_of(counted_in(each))
        for fleet in fleets
        for each in (fleet.state, fleet.scores)
    ]
