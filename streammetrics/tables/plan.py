"""What to count of a table: the options of `eval`, checked, in one form."""

import dataclasses
import math
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from typing import Self

from streammetrics.accumulators.binary import BinaryMetrics
from streammetrics.accumulators.mergeable import Mergeable, like, settings_of
from streammetrics.accumulators.multiclass import MulticlassMetrics
from streammetrics.accumulators.multilabel import MultilabelMetrics
from streammetrics.binning.bins import Bins
from streammetrics.inputs.labels import IGNORED
from streammetrics.inputs.tasks import Multilabel
from streammetrics.inputs.thresholds import by_column
from streammetrics.monitor.drift import ScoreHistogram
from streammetrics.runtime.aliases import Json
from streammetrics.stores.tally import Tally
from streammetrics.tables import options
from streammetrics.tables.formats.columns import Wanted, normalised
from streammetrics.tables.options import listed, paired
from streammetrics.tables.periods import Period, seconds_in, zone_named

_AS_TEXT = ("default_label", "positives", "total", "weight", "cluster", "time")
_AS_LISTS = ("label", "pos_label", "ignore_label", "slices")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """Most fields are the options of the same name. A column's name may lead into it: `a.b[1]`."""

    label: Sequence[str]  # Empty for scores alone, or with `positives`.
    models: Mapping[str, Sequence[str]]  # Each one's columns.
    classes: Sequence[str] | None = None  # With a single column of lists, they are numbered.
    per_class: bool = False
    predicts_classes: bool = False  # The models' columns hold classes, and no scores.
    # Until it is `settled`, `models` has entries such as cat=p0, and this has their columns.
    paired: Mapping[str, str] = dataclasses.field(default_factory=dict)
    pos_label: Sequence[str] = ()
    ignore_label: Sequence[str] = ()
    positives: str | None = None
    total: str | None = None
    weight: str | None = None
    by: Sequence[str] = ()
    bands: Mapping[str, Sequence[float]] = dataclasses.field(default_factory=dict)
    slices: Sequence[str] = ()
    max_segments: int = 1000
    cluster: str | None = None
    time: str | None = None
    period: Period | None = None
    time_format: str | None = None
    timezone: str | None = None
    delay: float = 0
    until: float = math.inf  # Later rows are too recent to have their labels.
    ids: Sequence[tuple[str, str]] = ()  # In the predictions, and in the labels.
    default_label: str | None = None
    # By model: those to declare, its default first; and each label's own, where they differ.
    thresholds: Mapping[str, Sequence[float]] = dataclasses.field(default_factory=dict)
    label_thresholds: Mapping[str, list[float] | dict[str, float]] = dataclasses.field(
        default_factory=dict
    )
    has_threshold: bool = False  # Whether `--threshold` was given, and not only named.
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

    @classmethod
    def of(cls, given: Json) -> Self:
        """From the keywords of `evaluate`, of which any may be absent."""
        own = {field.name for field in dataclasses.fields(cls)}
        plain = {name: value for name, value in given.items() if name in own and value is not None}
        plain |= {name: str(plain[name]) for name in _AS_TEXT if name in plain}
        plain |= {name: listed(given.get(name)) for name in _AS_LISTS}
        bands = options.checked_bands(given.get("bands"))
        by = [*filter(None, listed(given.get("by")))]
        named, resolution = set(map(normalised, by)), given.get("resolution")
        plain |= _models(given) | {
            "by": [*by, *(name for name in bands if normalised(name) not in named)],
            "bands": {normalised(name): edges for name, edges in bands.items()},
            "ids": [pair for entry in listed(given.get("id")) for pair in paired(entry, "--id")],
            "bins": None if resolution is None else Bins.auto(resolution),
            "header": not given.get("no_header"),
            "delay": seconds_in(plain["delay"], "--delay") if plain.get("delay") else 0,
        }
        if given.get("time") is not None:
            plain["period"] = Period.of(given.get("every") or "1d", given.get("timezone"))
        plan = cls(**plain)
        plan._check(given)
        return plan

    def _check(self, given: Json) -> None:
        labels, scores, grouped = self.label, next(iter(self.models.values())), self.positives
        multilabel, joined = len(labels) > 1, given.get("labels") is not None
        for_scores = ("pos_label", "from_logits", "lower_is_better", "exact", "resolution")
        needless = [f"--{name.replace('_', '-')}" for name in for_scores if given.get(name)]
        for wrong, message in [
            (len(set(labels)) < len(labels), "--label has a repeated column name"),
            ("" in self.pos_label, "--pos-label is empty"),
            (len(set(self.by)) < len(self.by), "--by has a repeated column name"),
            (len(set(self.slices)) < len(self.slices), "--slices has a repeated column name"),
            (
                multilabel and not (self.per_class and len(scores) in (1, len(labels))),
                "several --label columns need as many --class-scores",
            ),
            (
                multilabel and options.are_crossed(labels, self.classes or ()),
                "give --class-scores in the order of --label",
            ),
            (bool(grouped) != bool(self.total), "--positives and --total go together"),
            (
                grouped and (labels or self.weight or self.pos_label or joined or not self.binary),
                "--positives and --total take the place of labels and weights, and need --score",
            ),
            (
                (given.get("every") or self.time_format) and not self.time,
                "--every and --time-format need --time",
            ),
            ((self.timezone or self.delay) and not self.time, "--timezone and --delay need --time"),
            (self.ids and not joined, "--id needs --labels"),
            (
                self.default_label is not None and not self.ids,
                "--default-label needs --labels and --id",
            ),
            (self.lower_is_better and self.per_class, "--lower-is-better needs --score"),
            (
                self.predicts_classes and needless,
                f"{' and '.join(needless)} cannot go with --predicted, which reads classes",
            ),
            (self.decimal not in (None, ".", ","), "--decimal is . or ,"),
        ]:
            if wrong:
                raise ValueError(message)
        zone_named(self.timezone)
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(
                f"--encoding {self.encoding!r} is unknown; try utf-16 or cp1252"
            ) from None

    def settled(self, columns: Collection[str]) -> Self:
        """Take entries such as a=1 for names if these columns have them, and else for pairs."""
        if all(entry in columns for entry in self.paired):
            first = next(iter(self.models.values()))
            own = self.classes and any(entry in self.paired for entry in first)
            return dataclasses.replace(self, classes=first if own else self.classes, paired={})
        models = {k: [self.paired.get(e, e) for e in v] for k, v in self.models.items()}
        return dataclasses.replace(self, models=models, paired={})

    @property
    def binary(self) -> bool:
        return not (self.per_class or self.predicts_classes)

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
    def details(self) -> dict[str, str]:
        """By role, the columns that say more about a row, which either of two tables may hold."""
        single = {"weight": self.weight, "time": self.time, "bucket": self.cluster}
        return (
            {f"by {name}": name for name in self.by}
            | {f"slice {name}": name for name in self.slices}
            | {role: name for role, name in single.items() if name}
        )

    @property
    def everything(self) -> Wanted:
        """The columns of a table that needs no join."""
        amounts = filter(None, (self.positives, self.total))
        return self.wanted([*self.label, *amounts, *self.scores, *self.details.values()])

    def wanted(self, names: Sequence[str], optional: Collection[str] = ()) -> Wanted:
        """The columns `names` and, where a table has them, those of `optional`."""
        as_text = {*self.label, *self.by, *self.slices, self.cluster, *chain(*self.ids)}
        amounts = filter(None, (self.weight, self.positives, self.total))
        scores = () if self.predicts_classes else (*self.scores, *self.paired.values())
        flags = set(self.label) - {*self.details.values()} if self.binary else ()
        return Wanted(
            list(dict.fromkeys([*names, *optional])),
            set(optional) - set(names),
            {*scores, *amounts} - as_text - {self.time},
            flags,
            self.decimal != ",",
            self.paired,
            {self.time} - as_text if self.time and self.time_format in (None, "seconds") else (),
        )

    def blank(self, model: str, width: int = 2, multilabel: bool = False) -> Mergeable:
        """An accumulator for `width` scores a row, which takes labels as `Parser` codes them."""
        thresholds = self.thresholds.get(model, ())
        settings: Json = {"exact": self.exact or None, "bins": self.bins, "thresholds": thresholds}
        settings["on_invalid"] = "skip"
        if not self.labelled:
            return ScoreHistogram(width if self.per_class else None, **settings)
        settings |= {"from_logits": self.from_logits, "frequency_weights": self.frequency_weights}
        if self.binary:
            return BinaryMetrics(lower_is_better=self.lower_is_better, **settings)
        if self.per_class and (multilabel or len(self.label) > 1):
            settings["thresholds"] = thresholds[:1]  # The others are not one for each label.
            labels = MultilabelMetrics(width, ignore_label=IGNORED, **settings)
            counted, own = (
                settings_of(labels).declaring(thresholds),
                self.label_thresholds.get(model),
            )
            if own:
                named = tuple(self.label) if len(self.label) > 1 else self.classes or range(width)
                by_label = tuple(by_column(own, Multilabel(tuple(named))))
                counted = dataclasses.replace(counted, column_thresholds=by_label)
            return like(labels, Tally.empty(counted))
        if self.has_threshold:
            raise ValueError("--threshold does not apply to multiclass metrics")
        return MulticlassMetrics(width, curves=not self.predicts_classes, **settings)


def _models(given: Json) -> Json:
    """The fields that follow from `score`, `predicted` or `class_scores`."""
    scores = options.model_columns(given.get("score"), "--score")
    predicted = options.model_columns(given.get("predicted"), "--predicted")
    entries = options.class_models(given.get("class_scores"))
    pairs = {model: paired(each, "--class-scores") for model, each in entries.items()}
    if sum(map(bool, (scores, predicted, pairs))) != 1 or not all(pairs.values()):
        raise ValueError("give either --score or --class-scores, or else --predicted")
    if not pairs:
        return {"models": scores or predicted, "predicts_classes": bool(predicted)}
    first, models, typed = next(iter(pairs.values())), {}, dict[str, str]()
    for model, each in entries.items():
        columns = [column for _, column in pairs[model]]
        as_typed = dict(
            zip(columns, columns if isinstance(each, Mapping) else listed(each), strict=True)
        )
        models[model] = [as_typed[c] for c in options.in_order_of(first, pairs[model])]
        typed |= {entry: column for column, entry in as_typed.items() if entry != column}
    classes = [name for name, _ in first] if len(first) > 1 else None
    return {"models": models, "classes": classes, "per_class": True, "paired": typed}
