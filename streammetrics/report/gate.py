"""Requirements, such as ``segments.roc_auc>=0.7``, and what misses them."""

import math
import operator
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self

from streammetrics.inputs.names import printable
from streammetrics.readouts.catalog import CATALOG
from streammetrics.report.findings import Findings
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
    (?:(?P<scope>difference|segment|period)s?\.)?
    (?P<name>[\w.]+?(?:@\w+=[^@<>=\s]*?)*)(?:\.(?P<end>low|high))?
    \s*(?P<relation>{"|".join(_RELATIONS)})\s*(?P<limit>[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*""",
    re.VERBOSE | re.IGNORECASE,
)


class Requirement(NamedTuple):
    model: str | None  # None for each.
    scope: str | None  # "difference", "segment" or "period"; None for the total.
    name: str
    end: str | None  # "low" or "high", of the interval.
    relation: str
    limit: float

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := _FORM.fullmatch(text)):
            raise ValueError(
                f"--require takes a condition in quotes, like 'roc_auc>=0.9'; got {text!r}"
            )
        scope, end = (match[part] and match[part].lower() for part in ("scope", "end"))
        return cls(
            match["model"],
            scope,
            match["name"].lower(),
            end,
            match["relation"],
            float(match["limit"]),
        )

    def __str__(self) -> str:
        scope = self.scope if self.scope == "difference" else self.scope and f"{self.scope}s"
        path = ".".join(filter(None, [scope, self.name, self.end]))
        limit = in_full(self.limit)
        return f"{self.model + ':' if self.model else ''}{path}{self.relation}{limit}"

    @property
    def is_readout(self) -> bool:
        return self.name.partition("@")[0] in CATALOG

    def value_in(self, row: Findings) -> float:
        """An end of the interval also allows for what binning leaves open."""
        if self.end is None:
            name = "difference" if self.scope == "difference" else self.name
            value: object = row
            for key in [name] if name in row else name.split("."):
                value = value.get(key) if isinstance(value, dict) else None
            return value if isinstance(value, int | float) else math.nan
        side, outer = (0, min) if self.end == "low" else (1, max)
        if self.scope == "difference":
            return float(outer(row[self.end], row["bounds"][side]))
        return float((row["intervals"].get(self.name) or (math.nan, math.nan))[side])

    def judged(
        self, models: Mapping[str, Findings], differences: Sequence[Findings], min_rows: int
    ) -> Findings:
        """An undefined value meets no requirement, and neither does having nothing to test."""
        places = list(self._places(models, differences, min_rows))
        misses = [
            place | {"value": value}
            for place, row in places
            if not _RELATIONS[self.relation](value := self.value_in(row), self.limit)
        ]
        return {
            "test": str(self),
            "met": bool(places) and not misses,
            "tested": len(places),
            "misses": misses,
        }

    def _places(
        self, models: Mapping[str, Findings], differences: Sequence[Findings], min_rows: int
    ) -> Iterator[tuple[Findings, Findings]]:
        for model, found in models.items():
            whose: Findings = {"model": model} if len(models) > 1 else {}
            if self.model not in (None, model):
                continue
            if self.scope is None:
                yield whose, found
            elif self.scope == "difference":
                for row in differences:
                    if (row["model"], row["metric"]) == (model, self.name):
                        yield whose | {"baseline": row["baseline"]}, row
            else:
                for row in found.get(f"{self.scope}s", ()):
                    if row["count"] + row.get("skipped", 0) >= min_rows:
                        name = row.get("name", row.get("start"))
                        yield whose | {self.scope: name, "count": row["count"]}, row


def misses_in(judged: Sequence[Findings]) -> Iterator[str]:
    """A line for each place where a requirement was missed."""
    for result in judged:
        if not result["tested"]:
            yield printable(f"missed {result['test']}: there is nothing with enough rows to test")
        for miss in result["misses"]:
            wording = {
                "model": " for {}",
                "baseline": " against {}",
                "segment": " in segment {!r}",
                "period": " in the period from {}",
                "count": " ({:,} rows)",
            }
            where = "".join(text.format(miss[key]) for key, text in wording.items() if key in miss)
            value = "undefined" if math.isnan(miss["value"]) else miss["value"]
            yield printable(f"missed {result['test']}{where}: it is {value}")
