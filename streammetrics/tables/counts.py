"""Everything that is counted of a table. Counts add up, across files, partitions and runs."""

import dataclasses
from collections.abc import Iterable

from streammetrics.accumulators.mergeable import Mergeable, like, state_of
from streammetrics.accumulators.segments import Segments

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

# Runs that each read the whole table of labels would count these again.
_OF_LABELS = ("unmatched_labels", "repeated_labels")


@dataclasses.dataclass
class Counts:
    """Each model has the same cuts."""

    models: dict[str, dict[Cut, Mergeable]]
    by: list[str] = dataclasses.field(default_factory=list)
    every: str | None = None
    cluster: str | None = None
    ignored: int = 0
    join: dict[str, int] = dataclasses.field(default_factory=dict)
    first_fault: str | None = None
    labels_seen: list[str] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    bands: dict[str, list[float]] = dataclasses.field(default_factory=dict)

    @property
    def first(self) -> dict[Cut, Mergeable]:
        """The first model's states. All models have the same rows, keys and settings."""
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

    def drop_if_partial(self, cut: Cut) -> None:
        """A crossed cut that lacks some keys would leave gaps in histories and in intervals."""
        if len(cut) > 1 and self.overflow(cut):
            for states in self.models.values():
                del states[cut]

    def __add__(self, other: "Counts") -> "Counts":
        """A cut that only one side has is dropped, with a note."""
        mine, theirs, notes = self.models, other.models, [*self.notes, *other.notes]
        unlike = {  # A shard of the library's own making names neither.
            "--score": all([*mine, *theirs]) and list(mine) != list(theirs),
            "--by or --bands": self.by
            and other.by
            and (self.by, self.bands) != (other.by, other.bands),
        }
        notes += [
            f"The shards differ in {key}, yet were added up." for key in unlike if unlike[key]
        ]
        if len(mine) == len(theirs) == 1:
            theirs = dict(zip(mine, theirs.values(), strict=True))
        for what, ours, others in [
            ("models", list(mine), list(theirs)),
            ("--cluster", self.cluster, other.cluster),
            ("segments", SEGMENTS in self.cuts, SEGMENTS in other.cuts),
        ]:
            if ours != others:
                raise ValueError(
                    f"cannot merge counts that differ in their {what}: {ours!r} and {others!r}"
                )
        cuts = [cut for cut in self.cuts if cut in other.cuts]
        if self.every != other.every:
            cuts = [cut for cut in cuts if "period" not in cut]
            notes.append("There are no periods, since the shards differ in --time or --every.")
        join = {
            key: self.join.get(key, 0) + other.join.get(key, 0) for key in self.join | other.join
        }
        total = Counts(
            {
                name: {cut: _sum(mine[name][cut], theirs[name][cut]) for cut in cuts}
                for name in mine
            },
            self.by or other.by,
            self.every if self.every == other.every else None,
            self.cluster,
            self.ignored + other.ignored,
            {key: count for key, count in join.items() if key not in _OF_LABELS},
            self.first_fault or other.first_fault,
            list(dict.fromkeys([*self.labels_seen, *other.labels_seen])),
            list(dict.fromkeys(notes)),
            self.bands or other.bands,
        )
        for cut in cuts:
            total.drop_if_partial(cut)
        return total


def _sum(a: Mergeable, b: Mergeable) -> Mergeable:
    """Without the warnings of ``+``, since what a merge loses is in the notes here."""
    return like(a, state_of(a) + state_of(b))


def total_of(partials: Iterable[Counts | None]) -> Counts | None:
    """Add up partitions' counts one at a time. The inputs stay as they are, for retries."""
    total = None
    for counts in filter(None, partials):
        total = counts if total is None else total + counts
    return total
