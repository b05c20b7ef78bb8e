"""Requirements, such as ``segments.roc_auc>=0.7``. None is met for lack of evidence."""

import math
import operator
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self

from streammetrics.analysis.findings import Findings
from streammetrics.readouts import naming
from streammetrics.readouts.catalog import CATALOG
from streammetrics.readouts.warning import WIDE
from streammetrics.tables.bands import in_full

_RELATIONS = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
    "==": operator.eq,
}
_FORM = re.compile(
    rf"""\s*(?:(?P<model>.+):\s*)?
    (?:(?P<scope>segment|period)s?\.)?(?:(?P<of>difference|gap|ratio)s?\.)?
    (?P<name>[\w.]+?(?:@\w+=[^@<>=]*?)*)
    \s*(?P<relation>{"|".join(_RELATIONS)})\s*(?P<limit>[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*""",
    re.VERBOSE | re.IGNORECASE,
)
_NO_ENDS = (math.nan, math.nan)


class _Evidence(NamedTuple):
    """What is known of a figure in one place, or `why` nothing is."""

    place: Findings
    value: float = math.nan
    bounds: Sequence[float] = _NO_ENDS
    interval: Sequence[float] = _NO_ENDS
    why: str | None = None


class Requirement(NamedTuple):
    model: str | None  # None for each.
    scope: str | None  # "segment" or "period"; None for the total.
    of: str | None  # "difference", "gap" or "ratio"; None for the figure itself.
    name: str
    end: int | None  # 0 or 1, of the interval.
    relation: str
    limit: float

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := _FORM.fullmatch(text)):
            raise ValueError(
                f"--require takes a condition in quotes, like 'roc_auc>=0.9'; got {text!r}"
            )
        scope, of = (match[part] and match[part].lower() for part in ("scope", "of"))
        name = naming.in_lower_case(match["name"])
        stem, end = naming.end_in(name) or (name, None)
        return cls(match["model"], scope, of, stem, end, match["relation"], float(match["limit"]))

    def __str__(self) -> str:
        end = None if self.end is None else ("low", "high")[self.end]
        path = ".".join(filter(None, [self.scope and f"{self.scope}s", self.of, self.name, end]))
        return f"{self.model + ':' if self.model else ''}{path}{self.relation}{in_full(self.limit)}"

    @property
    def is_readout(self) -> bool:
        return self.name.partition("@")[0] in CATALOG

    def judged(
        self, models: Mapping[str, Findings], differences: Sequence[Findings], min_rows: int
    ) -> Findings:
        """The misses come worst first, and then those without a value."""
        tested = list(self._evidence(models, differences, min_rows))
        misses = [miss for each in tested if (miss := self._miss(each))]
        misses.sort(key=lambda miss: (math.isnan(miss["value"]), -abs(miss["value"] - self.limit)))
        met = bool(tested) and not misses
        return {
            "test": str(self),
            "limit": self.limit,
            "met": met,
            "tested": len(tested),
            "misses": misses,
        }

    def _miss(self, known: _Evidence) -> Findings | None:
        holds, (least, most) = _RELATIONS[self.relation], known.bounds
        value, why, wide = known.value, known.why, most - least > WIDE
        if self.end is not None:  # It allows for the bounds, so it may lie that much further in.
            value, inward = known.interval[self.end], (most - least) * (-1) ** self.end
            least, most = sorted([value, value + inward])
        if why:
            value = math.nan
        elif math.isnan(value) and not math.isnan(known.value):
            why = (
                "there is no interval: too few positives, negatives or clusters, or unknown weights"
            )
        elif wide and holds(value, self.limit) > all(holds(x, self.limit) for x in (least, most)):
            why = f"binning leaves it anywhere from {least:.4g} to {most:.4g}; try --exact"
        if holds(value, self.limit) and not why:
            return None
        return known.place | {"value": value} | ({"why": why} if why else {})

    def _evidence(
        self, models: Mapping[str, Findings], differences: Sequence[Findings], min_rows: int
    ) -> Iterator[_Evidence]:
        for model, found in models.items():
            whose: Findings = {"model": model} if len(models) > 1 else {}
            if self.model not in (None, model):
                continue
            source, involved = found, [found]
            if self.of == "difference":
                rows = [r for r in differences if (r["model"], r["metric"]) == (model, self.name)]
                if not rows:
                    continue
                source, whose = rows[0], whose | {"baseline": rows[0]["baseline"]}
                involved.append(models[source["baseline"]])
            unmet = next(filter(None, map(self._lack_of_threshold, involved)), None)
            for each in self._in(source, found, min_rows):
                yield each._replace(place=whose | each.place, why=each.why or unmet)

    def _lack_of_threshold(self, found: Findings) -> str | None:
        if found.get("mixed_thresholds"):
            why = "the shards differ in their thresholds; choose one with --threshold"
        elif "target" in found and not found["target"]["met"]:
            why = f"no threshold meets {found['target']['of']}"
        else:
            return None
        readout = naming.named(self.name, found["kind"]) if self.is_readout else None
        follows = readout and "threshold" in readout.arguments and "threshold" not in readout.given
        return why if follows else None

    def _in(self, source: Findings, found: Findings, min_rows: int) -> Iterator[_Evidence]:
        """`source` has the figures, and `found` says how many rows each part had."""
        scope = "segment" if self.of in ("gap", "ratio") else self.scope
        if self.of in ("gap", "ratio"):
            yield self._of_gap(found["gaps"][self.name], self.of)
        elif scope is None:
            yield self._of_row({}, source)
        else:
            parts = found.get(f"{scope}s", ())
            for part, row in zip(parts, source.get(f"{scope}s", ()), strict=True):
                if (rows := part["input_rows"]) >= min_rows:
                    counted = rows - sum(part.get("left_out", {}).values())
                    place = {scope: part.get("name", part.get("start")), "count": counted}
                    known = self._of_row(place, row)
                    lost = f"none of its {rows:,} row(s) has both a valid score and a label"
                    yield known._replace(why=lost) if rows and not counted else known
        if (
            beyond := found.get("overflow" if scope == "segment" else f"{scope}_overflow", 0)
        ) >= max(min_rows, 1):
            yield _Evidence({"count": beyond}, why=f"these rows found no room in any {scope}")

    def _of_row(self, place: Findings, row: Findings) -> _Evidence:
        """An end of the interval also allows for what binning leaves open."""
        if self.of == "difference":
            value, (least, most) = row["difference"], row["bounds"]
            ends = row["low"] - (value - least), row["high"] + (most - value)
            return _Evidence(place, value, row["bounds"], ends)
        found: object = row
        for key in [self.name] if self.name in row else self.name.split("."):
            found = found.get(key) if isinstance(found, dict) else None
        value = found if isinstance(found, int | float) else math.nan
        return _Evidence(place, value, *_ranges(row, self.name))

    def _of_gap(self, gap: Findings, kind: str) -> _Evidence:
        place = {key: gap[key]["name"] for key in ("largest", "smallest") if gap[key]}
        why = None if place else "it needs two segments with enough rows"
        place = place if len({*place.values()}) > 1 else {}  # All are equal.
        if gap["undefined"]:
            why = f"{self.name} is undefined in segment {gap['undefined'][0]!r}"
        return _Evidence(place, gap[kind], *_ranges(gap, kind), why)


def _ranges(row: Findings, name: str) -> tuple[Sequence[float], Sequence[float]]:
    bounds = [row.get(f"{name}_{end}", math.nan) for end in ("low", "high")]
    return bounds, row.get("intervals", {}).get(name) or _NO_ENDS
