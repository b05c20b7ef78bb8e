"""What to read from counts: the options that `eval` and `show` share."""

import dataclasses
import math
from collections.abc import Collection, Sequence
from typing import Self

import numpy as np

from streammetrics.accumulators.mergeable import Mergeable, settings_of
from streammetrics.inputs.arrays import Foreign
from streammetrics.readouts import catalog
from streammetrics.readouts.naming import did_you_mean, thresholds_in
from streammetrics.report.findings import Findings, Search, describe, sliced
from streammetrics.report.gate import Requirement
from streammetrics.report.parts import unfold
from streammetrics.report.uncertainty import has_interval
from streammetrics.runtime.aliases import Json
from streammetrics.tables.request import listed

_NEEDS = {"difference": "several --score columns", "segment": "--by", "period": "--time"}
_COUNTERS = ["ignored", "join.matched", "join.defaulted"] + [
    f"join.{what}_{side}"
    for what in ("unmatched", "repeated")
    for side in ("predictions", "labels")
]


@dataclasses.dataclass
class Query:
    threshold: float | list[float] | dict[str, float] | None = None  # One, or each label's.
    best: str | None = None
    min_precision: float | None = None
    min_recall: float | None = None
    metric: Sequence[str] = ()
    require: Sequence[str] = ()
    min_rows: int = 0

    @classmethod
    def of(cls, options: Json) -> Self:
        """From the keywords of `evaluate`, of which any may be absent."""
        numbers = {key: options.get(key) for key in ("min_precision", "min_recall")}
        query = cls(
            threshold=_plain_threshold(options.get("threshold")),
            best=options.get("best"),
            metric=[name.lower() for name in listed(options.get("metric"))],
            require=listed(options.get("require")),
            min_rows=int(options.get("min_rows") or 0),
            **{key: None if value is None else float(value) for key, value in numbers.items()},
        )
        if any(map(math.isnan, query.given_thresholds)):
            raise ValueError("--threshold must be a number")
        if query.min_rows and not {r.scope for r in query.requirements} & {"segment", "period"}:
            raise ValueError("--min-rows needs a --require on segments or periods")
        return query

    @property
    def search(self) -> Search | None:
        implied = {(True, False): "recall", (False, True): "precision", (True, True): "f1"}
        goal = self.best or implied.get(
            (self.min_precision is not None, self.min_recall is not None)
        )
        return Search(goal.lower(), self.min_precision, self.min_recall) if goal else None

    @property
    def requirements(self) -> list[Requirement]:
        return list(map(Requirement.parse, self.require))

    @property
    def asked(self) -> list[str]:
        """The read-outs to work out beside the usual ones."""
        return list(
            dict.fromkeys([*self.metric, *(r.name for r in self.requirements if r.is_readout)])
        )

    @property
    def ranged(self) -> list[str]:
        """Those that need an interval in every segment and period, which takes some time."""
        required = (r.name for r in self.requirements if r.end and r.scope != "difference")
        return list(dict.fromkeys([*self.metric, *required]))

    def thresholds(self, from_logits: bool) -> list[float]:
        """Those to declare, so that their counts are exact. The first is where rates are read."""
        more = thresholds_in(self.asked)
        return (self.given_thresholds or [0.0 if from_logits else 0.5] * bool(more)) + more

    @property
    def given_thresholds(self) -> list[float]:
        given = self.threshold
        if isinstance(given, dict):
            return list(given.values())
        return [] if given is None else given if isinstance(given, list) else [given]

    def check(
        self, state: Mergeable, models: Collection[str], scopes: Collection[str]
    ) -> list[str]:
        """Refuse what cannot apply to this kind of state, before any long read. Return warnings."""
        blank, form = unfold(state.empty()), settings_of(state).task.form
        found = describe(blank, asked=self.asked)
        if self.threshold is not None and "threshold" not in found:
            raise ValueError(f"--threshold does not apply to {found['kind']} metrics")
        if self.search and "search" not in describe(blank, search=self.search):
            raise ValueError("a threshold search needs labelled rows")
        best = [f"best.{name}" for name in found.get("confusion", ())] if self.search else []
        for test in self.requirements:
            if test.model not in (None, *models):
                raise ValueError(f"--require {test} names no model; they are {', '.join(models)}")
            if test.scope == "difference" and test.model == next(iter(models)):
                raise ValueError(
                    f"--require {test} names the model that the others are compared with"
                )
            if test.name.startswith("join.") and "join" not in scopes:
                raise ValueError(f"--require {test} needs --labels")
            if test.scope and test.scope not in scopes:
                raise ValueError(f"--require {test} needs {_NEEDS[test.scope]}")
            if isinstance(found.get(test.name), list) and test.is_readout:
                raise ValueError(f"--require needs one number, and {test.name} gives one per class")
            row = sliced(blank.total, None, self.asked) if test.scope else found
            known = [
                *catalog.names_for(form),
                *_numbers(row),
                *([] if test.scope else [*best, *_COUNTERS]),
            ]
            if test.end or test.scope == "difference":
                known = list(filter(has_interval, known))
            if test.name not in known:
                known = list(dict.fromkeys(known))
                hint, names = did_you_mean(test.name, known), ", ".join(known)
                raise ValueError(f"--require knows no {test.name!r} there{hint}; it knows {names}")
        return [
            f"{test.name} is not at the threshold found; best.{test.name} is"
            for test in self.requirements
            if f"best.{test.name}" in best
        ]


def _plain_threshold(given: Foreign) -> float | list[float] | dict[str, float] | None:
    """In the types that a saved evaluation can hold."""
    if hasattr(given, "iloc") and list(given.index) == list(range(len(given))):
        given = list(given)
    if hasattr(given, "items"):
        return {str(name): float(value) for name, value in given.items()}
    return None if given is None else list(map(float, given)) if np.ndim(given) else float(given)


def _numbers(found: Findings) -> list[str]:
    return [name for name, value in found.items() if isinstance(value, int | float)]
