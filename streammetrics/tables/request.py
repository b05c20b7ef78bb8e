"""What to count of a table: the options of `eval`, checked, in one form."""

import dataclasses
import math
import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, pairwise
from typing import Self

from streammetrics.accumulators.binary import BinaryMetrics
from streammetrics.accumulators.mergeable import Mergeable, like, settings_of
from streammetrics.accumulators.multiclass import MulticlassMetrics
from streammetrics.accumulators.multilabel import MultilabelMetrics
from streammetrics.binning.bins import Bins
from streammetrics.inputs.labels import IGNORED
from streammetrics.monitor.drift import ScoreHistogram
from streammetrics.runtime.aliases import Json
from streammetrics.stores.tally import Tally
from streammetrics.tables.columns import Wanted, normalised
from streammetrics.tables.periods import Period

# One column's name, or several.
Names = Hashable | Sequence[Hashable]
Bands = Mapping[str, Iterable[float]] | str | Sequence[str]

_PAIR = re.compile(r"(.*[^<>!=])=([^=].*)", re.DOTALL)
_AS_TEXT = ("pos_label", "default_label", "positives", "total", "weight", "cluster", "time")


@contextmanager
def naming_keywords(keywords: Collection[str]) -> Iterator[None]:
    """Messages speak of options. Make them speak of these keywords, for a caller in Python."""

    def keyword(found: re.Match[str]) -> str:
        name = (found[1] or "").replace("-", "_")
        if name in ("quotes", "no_quotes"):
            return f"quotes={name == 'quotes'}"
        return f"{name}=" if name in keywords else found[0]

    try:
        yield
    except ValueError as error:
        # Text in quotes is the user's own, and stays.
        message = re.sub(r"""(?<!\w)'[^']*'|"[^"]*"|--([a-z-]+)""", keyword, str(error))
        raise ValueError(message) from error.__cause__


def listed(given: object) -> list[str]:
    if given is None:
        return []
    return (
        [str(given)]
        if isinstance(given, str) or not isinstance(given, Iterable)
        else [*map(str, given)]
    )


def paired(given: object, option: str) -> list[tuple[str, str]]:
    """A dict or ``name=column`` entries as pairs; a column alone is paired with itself."""
    if isinstance(given, Mapping):
        pairs = [(str(name), str(column)) for name, column in given.items()]
    else:
        matches = [_PAIR.fullmatch(entry) for entry in listed(given)]
        pairs = [(found[1].strip(), found[2].strip()) for found in matches if found]
        if min(len(dict(pairs)), len({column for _, column in pairs})) < len(matches):
            pairs = [(entry, entry) for entry in listed(given)]
    for names in zip(*pairs, strict=True):
        if "" in names or len(set(names)) < len(names):
            raise ValueError(f"{option} has an empty or repeated column name: {', '.join(names)}")
    return pairs


def checked_bands(given: Bands | None) -> dict[str, list[float]]:
    if not isinstance(given, Mapping):
        entries = [entry.rpartition("=") for entry in listed(given)]
        given = {name.strip(): edges.split(",") for name, _, edges in entries}  # type: ignore[misc]
    try:
        bands = {name: list(map(float, edges)) for name, edges in given.items()}
    except (TypeError, ValueError):
        bands = {"": []}
    for name, edges in bands.items():
        ends = [-math.inf, *edges, math.inf]
        if not (name and edges and all(low < high for low, high in pairwise(ends))):
            raise ValueError("--bands takes a column and rising numbers, as in age=18,30,65")
    return bands


@dataclasses.dataclass(kw_only=True)
class Request:
    """Most fields are the options of the same name. A column's name may lead into it: `a.b[1]`."""

    label: list[str]  # Empty for scores alone, or with `positives`.
    models: dict[str, list[str]]  # Each one's score columns.
    classes: list[str] | None = None  # With a single column of lists, they are numbered.
    per_class: bool = False
    # Until `settle`, `models` has entries such as cat=p0 as typed, and this has their columns.
    paired: Mapping[str, str] = dataclasses.field(default_factory=dict)
    pos_label: str | None = None
    ignore_label: Sequence[str] = ()
    positives: str | None = None
    total: str | None = None
    weight: str | None = None
    by: Sequence[str] = ()
    bands: Mapping[str, Sequence[float]] = dataclasses.field(default_factory=dict)
    max_segments: int = 1000
    cluster: str | None = None
    time: str | None = None
    every: str | None = None
    time_format: str | None = None
    ids: Sequence[tuple[str, str]] = ()  # In the predictions, and in the labels.
    default_label: str | None = None
    thresholds: Sequence[float] = ()
    label_thresholds: list[float] | dict[str, float] | None = None
    exact: bool = False
    bins: Bins | None = None
    from_logits: bool = False
    lower_is_better: bool = False
    frequency_weights: bool = False
    skip_invalid: bool = False
    encoding: str = "utf-8"
    decimal: str | None = None
    header: bool = True
    quotes: bool | None = None
    # A user's own object to count into. Its rules then judge labels and bad rows, keys keep their
    # types, and nothing is counted beside it.
    template: Mergeable | None = None

    @classmethod
    def of(cls, options: Json) -> Self:
        """From the keywords of `evaluate`, of which any may be absent."""
        own = {field.name for field in dataclasses.fields(cls)}
        plain = {
            name: value for name, value in options.items() if name in own and value is not None
        }
        plain |= {name: str(plain[name]) for name in _AS_TEXT if name in plain}
        score = options.get("score")
        scores = paired(
            score if isinstance(score, Mapping) else {c: c for c in listed(score)}, "--score"
        )
        entries = options.get("class_scores")
        classes = paired(entries, "--class-scores")
        if bool(scores) == bool(classes):
            raise ValueError("give either --score or --class-scores")
        columns = [column for _, column in classes]
        typed = columns if isinstance(entries, Mapping) else listed(entries)
        bands, by = checked_bands(options.get("bands")), [*filter(None, listed(options.get("by")))]
        named = set(map(normalised, by))
        resolution = options.get("resolution")
        plain |= {
            "label": listed(options.get("label")),
            "models": {name: [column] for name, column in scores} or {"": typed},
            "paired": {} if typed == columns else dict(zip(typed, columns, strict=True)),
            "classes": [name for name, _ in classes] if len(classes) > 1 else None,
            "per_class": bool(classes),
            "ignore_label": listed(options.get("ignore_label")),
            "by": [*by, *(name for name in bands if normalised(name) not in named)],
            "bands": {normalised(name): edges for name, edges in bands.items()},
            "ids": [pair for entry in listed(options.get("id")) for pair in paired(entry, "--id")],
            "bins": None if resolution is None else Bins.auto(resolution),
            "header": not options.get("no_header"),
        }
        request = cls(**plain)
        request._check(joined=options.get("labels") is not None)
        request.every = request.time and str(Period(request.every or "1d"))
        return request

    def _check(self, joined: bool) -> None:
        labels, scores, grouped = self.label, next(iter(self.models.values())), self.positives
        multilabel = len(labels) > 1
        for wrong, message in [
            (len(set(labels)) < len(labels), "--label has a repeated column name"),
            (self.pos_label == "", "--pos-label is empty"),
            (len(set(self.by)) < len(self.by), "--by has a repeated column name"),
            (
                multilabel and not (self.per_class and len(scores) in (1, len(labels))),
                "several --label columns need as many --class-scores",
            ),
            (
                multilabel and _crossed(labels, self.classes or ()),
                "give --class-scores in the order of --label",
            ),
            (bool(grouped) != bool(self.total), "--positives and --total go together"),
            (
                grouped and (labels or self.per_class or self.weight or self.pos_label or joined),
                "--positives and --total take the place of labels and weights, and need --score",
            ),
            (
                (self.every or self.time_format) and not self.time,
                "--every and --time-format need --time",
            ),
            (joined != bool(self.ids), "--labels and --id go together"),
            (self.default_label is not None and not joined, "--default-label needs --labels"),
            (self.lower_is_better and self.per_class, "--lower-is-better needs --score"),
            (self.decimal not in (None, ".", ","), "--decimal is . or ,"),
        ]:
            if wrong:
                raise ValueError(message)
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(
                f"--encoding {self.encoding!r} is unknown; try utf-16 or cp1252"
            ) from None

    def settle(self, columns: Collection[str]) -> None:
        """Take entries such as a=1 for names if these columns have them, and else for pairs."""
        if self.paired and not all(entry in columns for entry in self.paired):
            self.models = {"": list(self.paired.values())}
        elif self.paired and self.classes:
            self.classes = list(self.paired)
        self.paired = {}

    @property
    def labelled(self) -> bool:
        return bool(self.label or self.positives)

    @property
    def has_repeats(self) -> bool:
        """Whether a row of the table stands for as many rows as it weighs."""
        return bool(self.positives or self.frequency_weights)

    @property
    def has_weights(self) -> bool:
        """Whether they are of another kind, so that intervals need the jackknife."""
        return bool(self.weight) and not self.has_repeats

    @property
    def scores(self) -> list[str]:
        return [column for columns in self.models.values() for column in columns]

    @property
    def details(self) -> list[str]:
        """The columns that say more about a row, which either side of a join may hold."""
        return [*self.by, *filter(None, (self.weight, self.time, self.cluster))]

    @property
    def everything(self) -> Wanted:
        """The columns of a table that needs no join."""
        amounts = filter(None, (self.positives, self.total))
        return self.wanted([*self.label, *amounts, *self.scores, *self.details])

    def wanted(self, names: Sequence[str], optional: Sequence[str] = ()) -> Wanted:
        """The columns `names` and, where a table has them, those of `optional`."""
        as_text = {*self.label, *self.by, self.time, self.cluster, *chain(*self.ids)}
        amounts = filter(None, (self.weight, self.positives, self.total))
        numbers = {*self.scores, *self.paired.values(), *amounts} - as_text
        flags = set(self.label) - {*self.details} if self.label and not self.per_class else ()
        return Wanted(
            list(dict.fromkeys([*names, *optional])),
            set(optional) - set(names),
            numbers,
            flags,
            self.decimal != ",",
            self.paired,
        )

    def blank(self, width: int = 2, multilabel: bool = False) -> Mergeable:
        """An accumulator for `width` scores a row, which takes labels as `Parser` codes them."""
        if self.template is not None:
            return self.template.empty()
        settings: Json = {"exact": self.exact or None, "bins": self.bins, "on_invalid": "skip"}
        settings["thresholds"] = self.thresholds
        if not self.labelled:
            return ScoreHistogram(width if self.per_class else None, **settings)
        settings |= {"from_logits": self.from_logits, "frequency_weights": self.frequency_weights}
        if not self.per_class:
            return BinaryMetrics(lower_is_better=self.lower_is_better, **settings)
        if multilabel or len(self.label) > 1:
            settings["thresholds"] = self.thresholds[:1]  # The others are not one for each label.
            labels = MultilabelMetrics(width, ignore_label=IGNORED, **settings)
            return like(labels, Tally.empty(settings_of(labels).declaring(self.thresholds)))
        if self.thresholds:
            raise ValueError("--threshold does not apply to multiclass metrics")
        return MulticlassMetrics(width, **settings)


def _crossed(labels: Sequence[str], scores: Sequence[str]) -> bool:
    """Whether each label's name is plainly part of a score column's, but in another order."""
    words = [set(normalised(score).split()) for score in scores]
    named = [[set(normalised(label).split()) <= some for some in words] for label in labels]
    return all(map(any, named)) and not all(row[i] for i, row in enumerate(named[: len(scores)]))
