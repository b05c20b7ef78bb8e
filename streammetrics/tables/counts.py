"""Everything that is counted of a table. Counts add up, across files, partitions and runs."""

import dataclasses
import math
from collections import Counter
from collections.abc import Hashable, Iterable

from streammetrics.accumulators.mergeable import Mergeable, like, settings_of, state_of
from streammetrics.accumulators.segments import Segments
from streammetrics.tables import crosstab
from streammetrics.tables.crosstab import Crosstab
from streammetrics.tables.periods import Period
from streammetrics.tables.predicted import with_classes

# What a state's rows are split by. Its keys have one part for each.
Cut = tuple[str, ...]

TOTAL: Cut = ()
SEGMENTS: Cut = ("segment",)
PERIODS: Cut = ("period",)
SEGMENT_PERIODS: Cut = ("segment", "period")
# Leaving out one bucket of rows at a time shows how much a figure depends on the sample.
PAIRED: Cut = ("bucket",)
BUCKETS = 100
BUCKETS_PER_SLICE = 20

# Why a row of the input is not counted with a label of its own. Only the last kind is counted.
REASONS = ("skipped", "ignored", "unlabelled", "defaulted")
# Runs that each read the whole table of labels would count these again.
_OF_LABELS = ("unmatched_labels", "repeated_labels")


@dataclasses.dataclass
class Counts:
    """Each model has the same cuts."""

    models: dict[str, dict[Cut, Mergeable]]
    by: list[str] = dataclasses.field(default_factory=list)
    period: Period | None = None
    cluster: str | None = None
    ignored: int = 0
    too_recent: int = 0
    newest: float = -math.inf  # With a delay, the time of the newest row.
    join: dict[str, int] = dataclasses.field(default_factory=dict)
    # Rows by one of the `REASONS`, a cut and a key there.
    exceptions: Counter[tuple[str, Cut, Hashable]] = dataclasses.field(default_factory=Counter)
    # By model, column and cut, with the text that their keys stand for.
    slices: dict[tuple[str, str, Cut], Crosstab] = dataclasses.field(default_factory=dict)
    slice_texts: dict[int, str] = dataclasses.field(default_factory=dict)
    # With `--predicted`, how the labels spell each class. The states have the canonical names.
    spellings: dict[str, str] | None = None
    targets: dict[str, str] = dataclasses.field(default_factory=dict)  # Such as top=20%, by model.
    mixed_thresholds: list[str] = dataclasses.field(default_factory=list)  # Such models.
    label: list[str] = dataclasses.field(default_factory=list)
    pos_label: list[str] = dataclasses.field(default_factory=list)
    first_fault: str | None = None
    labels_seen: list[str] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    bands: dict[str, list[float]] = dataclasses.field(default_factory=dict)

    @property
    def first(self) -> dict[Cut, Mergeable]:
        """The first model's states. All models have the same rows and keys."""
        return next(iter(self.models.values()))

    @property
    def cuts(self) -> list[Cut]:
        return list(self.first)

    def main(self, model: str | None = None) -> Mergeable:
        """The accumulator or, with segments, the `Segments`; by default, the first model's."""
        states = self.first if model is None else self.models[model]
        return states[SEGMENTS if SEGMENTS in states else TOTAL]

    def overflow(self, cut: Cut) -> int:
        """The rows whose keys found no room in a cut."""
        state = self.first.get(cut)
        return state.overflow.count if isinstance(state, Segments) else 0

    def exceptions_in(self, cut: Cut) -> dict[Hashable, Counter[str]]:
        found: dict[Hashable, Counter[str]] = {}
        for (reason, its_cut, key), rows in self.exceptions.items():
            if its_cut == cut:
                found.setdefault(key, Counter())[reason] = rows
        return found

    def drop_if_partial(self, cut: Cut) -> None:
        """A crossed cut that lacks some keys would leave gaps in histories and in intervals."""
        if len(cut) > 1 and self.overflow(cut):
            for states in self.models.values():
                del states[cut]
            self.exceptions = Counter({k: n for k, n in self.exceptions.items() if k[1] != cut})

    def with_classes(self, classes: Iterable[Hashable]) -> "Counts":
        """For predicted classes, which become known as the rows come: allow for these too."""
        known = sorted({*(settings_of(self.main()).task.columns or ()), *classes}, key=str)
        models = {
            name: {cut: with_classes(state, known) for cut, state in states.items()}
            for name, states in self.models.items()
        }
        return dataclasses.replace(self, models=models)

    def named_as(self, other: "Counts") -> "Counts":
        """One model may be added to one of another name."""
        if len(self.models) > 1 or len(other.models) > 1:
            return self
        (name,) = other.models
        return dataclasses.replace(
            self,
            models={name: self.first},
            slices={(name, *key[1:]): table for key, table in self.slices.items()},
            targets=dict.fromkeys([name], *self.targets.values()) if self.targets else {},
            mixed_thresholds=[name] * len(self.mixed_thresholds),
        )

    def threshold_of(self, model: str) -> object:
        """What decides where a model's rates are read."""
        settings = settings_of(self.main(model))
        return self.targets.get(model) or settings.column_thresholds or settings.default_threshold

    def __add__(self, other: "Counts") -> "Counts":
        """What only one side has is dropped, with a note."""
        notes = [*self.notes, *other.notes, *_differences(self, other)]
        a, b = self, other.named_as(self)
        for what, ours, theirs in [
            ("models", list(a.models), list(b.models)),
            ("--cluster", a.cluster, b.cluster),
            ("segments", SEGMENTS in a.cuts, SEGMENTS in b.cuts),
            ("use of --predicted", a.spellings is not None, b.spellings is not None),
        ]:
            if ours != theirs:
                raise ValueError(
                    f"cannot merge counts that differ in their {what}: {ours!r} and {theirs!r}"
                )
        if a.spellings is not None:
            a = a.with_classes(settings_of(b.main()).task.columns or ())
            b = b.with_classes(settings_of(a.main()).task.columns or ())

        def kept(cut: Cut) -> bool:
            return a.period == b.period or "period" not in cut

        cuts = [cut for cut in a.cuts if cut in b.cuts and kept(cut)]
        # A partition without rows to count has no tables of slices.
        sliced = [each.slices for each in (a, b) if each.main().count] or [{}]
        slices = {
            key: crosstab.summed(*(tables[key] for tables in sliced))
            for key, table in sliced[0].items()
            if key in sliced[-1] and len(table.sums) == len(sliced[-1][key].sums) and kept(key[2])
        }
        if len(slices) < max(map(len, sliced)):
            notes.append("Some slices are left out, since the shards differ in their options.")
        mixed = [
            name
            for name in a.models
            if a.threshold_of(name) != b.threshold_of(name)
            or name in a.mixed_thresholds + b.mixed_thresholds
        ]
        notes += ["The shards differ in --threshold, so none of theirs applies."] * bool(mixed)
        exceptions = a.exceptions + b.exceptions
        total = Counts(
            {
                name: {cut: _sum(a.models[name][cut], b.models[name][cut]) for cut in cuts}
                for name in a.models
            },
            by=a.by or b.by,
            period=a.period if a.period == b.period else None,
            cluster=a.cluster,
            ignored=a.ignored + b.ignored,
            too_recent=a.too_recent + b.too_recent,
            newest=max(a.newest, b.newest),
            join={
                key: a.join.get(key, 0) + b.join.get(key, 0)
                for key in a.join | b.join
                if key not in _OF_LABELS
            },
            exceptions=Counter({key: rows for key, rows in exceptions.items() if key[1] in cuts}),
            slices=slices,
            slice_texts=a.slice_texts | b.slice_texts,
            spellings=None if a.spellings is None else _least(a.spellings, b.spellings or {}),
            targets={name: text for name, text in a.targets.items() if name not in mixed},
            mixed_thresholds=mixed,
            label=a.label or b.label,
            pos_label=(a if a.label else b).pos_label,
            first_fault=a.first_fault or b.first_fault,
            labels_seen=list(dict.fromkeys([*a.labels_seen, *b.labels_seen])),
            notes=list(dict.fromkeys(notes)),
            bands=a.bands or b.bands,
        )
        for cut in cuts:
            total.drop_if_partial(cut)
        return total


def _differences(a: Counts, b: Counts) -> Iterable[str]:
    unlike = {  # A shard of the library's own making names neither.
        "--score": all([*a.models, *b.models]) and list(a.models) != list(b.models),
        "--label": a.label and b.label and a.label != b.label,
        "--pos-label": a.label and b.label and a.pos_label != b.pos_label,
        "--by or --bands": a.by and b.by and (a.by, a.bands) != (b.by, b.bands),
    }
    yield from (f"The shards differ in {key}, yet were added up." for key in unlike if unlike[key])
    if a.period != b.period:
        yield "There are no periods, since the shards differ in --time, --every or --timezone."


def _least(a: dict[str, str], b: dict[str, str]) -> dict[str, str]:
    return a | {key: min(text, a.get(key, text)) for key, text in b.items()}


def _sum(a: Mergeable, b: Mergeable) -> Mergeable:
    """Without the warnings of ``+``, since what a merge loses is in the notes here."""
    return like(a, state_of(a) + state_of(b))


def total_of(partials: Iterable[Counts | None]) -> Counts | None:
    """Add up partitions' counts one at a time. The inputs stay as they are, for retries."""
    total = None
    for counts in filter(None, partials):
        total = counts if total is None else total + counts
    return total
