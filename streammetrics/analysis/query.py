"""What to read from counts: the options that `eval` and `show` share."""

import dataclasses
import math
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Self

import numpy as np

from streammetrics.accumulators.mergeable import Mergeable, settings_of
from streammetrics.analysis import findings
from streammetrics.analysis.breakdown import Breakdown
from streammetrics.analysis.figures import Figures, has_interval
from streammetrics.analysis.findings import Findings, Search
from streammetrics.analysis.requirements import Requirement
from streammetrics.inputs.arrays import Foreign
from streammetrics.readouts import catalog
from streammetrics.readouts.naming import did_you_mean, in_lower_case, thresholds_in
from streammetrics.readouts.operating import Target
from streammetrics.runtime.aliases import Json
from streammetrics.tables.options import listed

# One number, a target such as top=20%, or a number for each label.
OwnThreshold = float | str | list[float] | dict[str, float]

_NEEDS = {"difference": "several --score columns", "segment": "--by", "period": "--time"}
_COUNTERS = [
    "skipped",
    "ignored",
    "too_recent",
    "overflow",
    "dropped",
    "join.matched",
    "join.defaulted",
] + [
    f"join.{what}_{side}"
    for what in ("unmatched", "repeated")
    for side in ("predictions", "labels")
]


@dataclasses.dataclass(frozen=True)
class Query:
    # For all models, or by name. The name "" stands for the models that have none of their own.
    threshold: OwnThreshold | dict[str, OwnThreshold] | None = None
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
        return cls(
            threshold=_plain(options.get("threshold")),
            best=options.get("best"),
            metric=list(map(in_lower_case, listed(options.get("metric")))),
            require=listed(options.get("require")),
            min_rows=int(options.get("min_rows") or 0),
            **{key: None if value is None else float(value) for key, value in numbers.items()},
        )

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
        required = (r.name for r in self.requirements if r.end is not None and not r.of)
        return list(dict.fromkeys([*self.metric, *required]))

    def of_any_class(self) -> Self:
        """For a `check` before the rows have shown what the classes are called."""
        metric, require = (
            [
                re.sub(r"(?i)(@class=)[^@<>=]*?(?=\.low|\.high|[@<>=]|$)", r"\g<1>0", text)
                for text in texts
            ]
            for texts in (self.metric, self.require)
        )
        return dataclasses.replace(self, metric=metric, require=require)

    def threshold_of(self, model: str, models: Collection[str]) -> OwnThreshold | None:
        given = self.threshold
        if isinstance(given, dict) and {*models, ""}.issuperset(given):
            return given.get(model, given.get(""))
        if isinstance(given, dict) and not all(isinstance(v, float) for v in given.values()):
            raise self.unknown_name(models)
        return given  # type: ignore[return-value]

    def unknown_name(self, models: Collection[str]) -> ValueError:
        names = self.threshold if isinstance(self.threshold, dict) else ()
        unknown = next((name for name in names if name not in (*models, "")), None)
        if unknown is None:
            return ValueError("--threshold names labels, but these models have none")
        return ValueError(f"--threshold names {unknown!r}; the models are {', '.join(models)}")

    def declared(self, own: OwnThreshold | None, from_logits: bool) -> list[float]:
        """The thresholds whose counts are to be exact. The first is where rates are read."""
        more = thresholds_in(self.asked)
        given = (
            list(own.values()) if isinstance(own, dict) else own if isinstance(own, list) else []
        )
        given = [own] if isinstance(own, float) else given
        return (given or [0.0 if from_logits else 0.5] * bool(more)) + more

    def check(
        self, state: Mergeable, models: Collection[str], scopes: Collection[str]
    ) -> list[str]:
        """Refuse what cannot apply to this kind of state, before any long read. Return warnings."""
        blank = Breakdown.of(state.empty()).total
        ambiguous = settings_of(state).column_thresholds == () and self.threshold is not None
        figures = Figures(blank, 0.5 if ambiguous else None)
        task, found = figures.task, findings.of_total(figures, self.asked, (), self.search)
        if self.threshold is not None and "threshold" not in found:
            raise ValueError(f"--threshold does not apply to {found['kind']} metrics")
        if not task.columns and any(isinstance(self.threshold_of(m, models), dict) for m in models):
            raise self.unknown_name(models)
        if self.search and "search" not in found:
            raise ValueError("a threshold search needs labelled rows and their scores")
        if self.min_rows and not ("segment" in scopes or any(r.scope for r in self.requirements)):
            raise ValueError("--min-rows needs a --require on segments or periods, or --by")
        best = [f"best.{name}" for name in found.get("confusion", ())] if self.search else []
        for test in self.requirements:
            _check_place(test, list(models), scopes)
            if isinstance(found.get(test.name), list) and test.is_readout:
                raise ValueError(f"--require needs one number, and {test.name} gives one per class")
            own = [*_numbers(findings.of_part(figures, self.asked)), "input_rows"]
            own += (
                ["skipped"] if test.scope == "segment" else ["labelled"] * (test.scope == "period")
            )
            known = [
                *catalog.names_for(task.form),
                *(own if test.scope else [*_numbers(found), *best, *_COUNTERS]),
            ]
            if test.end is not None or test.of:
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


def _check_place(test: Requirement, models: list[str], scopes: Collection[str]) -> None:
    across = test.of in ("gap", "ratio")
    needed = [test.scope, "segment" if across else test.of]
    for wrong, message in [
        (test.model not in (None, *models), f"names no model; they are {', '.join(models)}"),
        (
            test.of == "difference" and test.model == models[0],
            "names the model that the others are compared with",
        ),
        (across and test.scope, f"has a {test.of} within {test.scope}s, but it is across segments"),
        (test.name.startswith("join.") and "join" not in scopes, "needs --labels and --id"),
        *((scope not in scopes, f"needs {_NEEDS[scope]}") for scope in needed if scope),
    ]:
        if wrong:
            raise ValueError(f"--require {test} {message}")


def _plain(given: Foreign) -> Foreign:
    """A threshold in the types that a saved evaluation can hold. Text is as for the command."""
    if given is None or (isinstance(given, list | tuple) and not given):
        return None
    if hasattr(given, "iloc") and list(given.index) == list(range(len(given))):
        given = list(given)
    if hasattr(given, "items"):
        return {str(name): _plain(value) for name, value in given.items()}
    if isinstance(given, str) or (np.ndim(given) and any(isinstance(v, str) for v in given)):
        entries = [entry.rpartition(":") for entry in listed(given)]
        named = {name.strip(): _number_or_target(text) for name, _, text in entries}
        if len(named) < len(entries):
            raise ValueError("--threshold is given twice; name each one's model, as in new:0.6")
        return named.get("") if list(named) in ([], [""]) else named
    return list(map(_number, given)) if np.ndim(given) else _number(given)


def _number(given: Foreign) -> float:
    with suppress(TypeError):
        if not isinstance(given, bool) and not math.isnan(number := float(given)):
            return number
    raise ValueError(f"--threshold must be a number; got {given!r:.60}")


def _number_or_target(text: str) -> float | str:
    with suppress(ValueError):
        return _number(text)
    Target.parse(text)
    return "".join(text.lower().split())


def _numbers(found: Findings) -> list[str]:
    return [name for name, value in found.items() if isinstance(value, int | float)]
