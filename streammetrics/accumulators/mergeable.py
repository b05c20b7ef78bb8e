"""What every public object with counts shares: merging, equality and copies."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Self, TypeVar, cast

from streammetrics.accumulators.holder import Holder, Origins
from streammetrics.accumulators.stored import (
    Stored,
    added_attributes,
    class_stored_as,
    from_bytes,
    load,  # noqa: F401 (pickles of format 1 look for it here)
)
from streammetrics.binning.bins import Bins
from streammetrics.inputs.ambiguity import check_indexes
from streammetrics.inputs.batch import Batch, line_up
from streammetrics.inputs.checking import Unchecked
from streammetrics.inputs.names import brief
from streammetrics.inputs.settings import Settings, mismatch
from streammetrics.inputs.tensors import is_traced, untraced
from streammetrics.runtime.aliases import Json, Labels, Numbers, Times
from streammetrics.runtime.warn import warn_caller
from streammetrics.shards import decoder, encoder
from streammetrics.shards.container import Arrays
from streammetrics.stores.segmented import Segmented
from streammetrics.stores.state import State
from streammetrics.stores.tally import Tally

_Object = TypeVar("_Object", bound="Mergeable")
_Result = TypeVar("_Result")


class Mergeable(Stored):
    """State that adds up. ``+`` is associative and commutative, and `empty()` is its identity."""

    _own_attributes = ("_holder", "_template")
    _template: Mergeable | None = None  # What a container's parts are handed out as.

    def __init__(self, state: State, template: Mergeable | None = None) -> None:
        self._holder = Holder(state)
        if template is not None:
            self._template = template.empty()

    def _read(self, what: Callable[[State], _Result]) -> _Result:
        with self._holder.lock:
            return what(self._holder.lent())

    @property
    def count(self) -> int:
        """The number of rows held, whatever their weights.

        >>> from streammetrics import BinaryMetrics
        >>> m = BinaryMetrics(on_invalid="skip")
        >>> m.update([0, 1, 1], [0.2, 0.9, float("nan")])
        >>> m.count, m.skipped, m.is_exact, m.nbytes < 4e6
        (2, 1, True, True)
        """
        return self._read(lambda state: state.rows)

    @property
    def skipped(self) -> int:
        """The number of bad rows that ``on_invalid="skip"`` left out."""
        return self._read(lambda state: state.skipped)

    @property
    def is_exact(self) -> bool:
        """Whether each distinct score is still counted apart, so that nothing is binned."""
        return self._read(lambda state: not any(tally.store.level for tally in state.tallies()))

    @property
    def nbytes(self) -> int:
        """The bytes of memory that the counts take. Edges are shared and not included."""
        return self._read(lambda state: sum(tally.nbytes for tally in state.tallies()))

    @property
    def bins(self) -> Bins:
        """The grid, with the edges that `thresholds` added. Narrow scores get finer bins within.

        >>> from streammetrics import BinaryMetrics
        >>> m = BinaryMetrics(bins=Bins.uniform(2), thresholds=[0.75])
        >>> m.bins.edges.tolist(), m.thresholds
        ([0.0, 0.5, 0.75, 1.0], (0.75,))
        """
        return Bins(settings_of(self).edges)

    @property
    def thresholds(self) -> tuple[float, ...]:
        """The thresholds at which counts stay exact, however many scores there are."""
        return settings_of(self).thresholds

    def empty(self) -> Self:
        """Return an object with the same settings and no rows."""
        return like(self, self._read(lambda state: state.blank()))

    def copy(self) -> Self:
        """Return an independent object with the same settings and rows.

        >>> from streammetrics import BinaryMetrics
        >>> m = BinaryMetrics.from_counts([0.5], positives=[1], negatives=[2])
        >>> kept = m.copy()
        >>> m.reset()
        >>> kept.count, m.count, m == kept.empty()
        (3, 0, True)
        """
        with self._holder.lock:
            state, origins = self._holder.frozen(), self._holder.origins
        return like(self, state, Origins(origins.foreign_rows, origins.from_file))

    def reset(self) -> None:
        """Forget all rows."""
        holder = self._holder
        with holder.lock:
            blank = holder.contents.lent().blank()
            origins = Origins(foreign=holder.origins.foreign and blank, life=object())
            holder.replace(lambda _: blank, partial(setattr, holder, "origins", origins))

    def __iadd__(self, other: Self) -> Self:
        if not isinstance(other, Mergeable):
            return NotImplemented
        with other._holder.lock:
            addend, theirs = other._holder.frozen(), other._holder.origins
        holder = self._holder
        with holder.lock:
            _check_kind(self, other)
            _warn_of_lost_thresholds(holder.contents.settings, addend.settings)
            origins = holder.origins
            if theirs.from_file and theirs.foreign_rows == addend.rows:
                origins = origins._replace(
                    foreign_rows=origins.foreign_rows + addend.rows,
                    from_file=True,
                    foreign=origins.foreign and origins.foreign + addend,
                )
            holder.change(
                lambda state: state + addend, partial(setattr, holder, "origins", origins)
            )
        holder.warn_of_overflow()
        return self

    def __add__(self, other: Self) -> Self:
        return self.copy().__iadd__(other)

    def __radd__(self, other: int) -> Self:
        """Let `sum` start from 0."""
        return self.copy() if type(other) is int and other == 0 else NotImplemented

    def __eq__(self, other: object) -> bool:
        """The same settings, `exact` aside, and the same counts on the grid."""
        if not isinstance(other, Mergeable):
            return NotImplemented
        a, b = state_of(self), state_of(other)
        return (
            a.alike(b)
            and a.structure() == b.structure()
            and all(map(Tally.same_on_grid, a.tallies(), b.tallies()))
        )

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        twin = memo[id(self)] = self.copy()
        vars(twin).update(copy.deepcopy(added_attributes(self), memo))
        return twin

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.count:,} rows>"

    def _to_shard(self) -> tuple[Json, Arrays]:
        return encoder.to_shard(state_of(self))

    @classmethod
    def _from_shard(cls, header: Json, arrays: Arrays, from_file: bool) -> Self:
        state = decoder.from_shard(header, arrays)
        return cast(Self, like(None, state, Origins(state.rows, from_file)))

    def state_dict(self) -> dict[str, bytes]:
        """Return the state in plain types, which ``torch.load(weights_only=True)`` accepts.

        >>> from streammetrics import BinaryMetrics
        >>> saved, m = BinaryMetrics.from_counts([0.5], [1], [2]), BinaryMetrics()
        >>> m.load_state_dict(saved.state_dict())
        >>> m.count
        3
        """
        return {"shard": self.to_bytes()}

    def load_state_dict(self, state: Mapping[str, bytes]) -> None:
        """Replace the rows and `thresholds` with those of `state`, a `state_dict` that merges."""
        if "shard" not in state:
            raise ValueError(
                f"expected a state_dict() with the key 'shard'; got {list(state)!r:.200}"
            )
        other = from_bytes(state["shard"])
        if not isinstance(other, Mergeable):
            raise TypeError(f"cannot merge {type(self).__name__} with {type(other).__name__}")
        _check_kind(self, other)
        loaded, holder, mine = state_of(other), self._holder, state_of(self.empty())
        mine.shared_settings(loaded)
        taken = {
            k: getattr(loaded.settings, k) for k in ("edges", "thresholds", "column_thresholds")
        }
        loaded = loaded.retuned(dataclasses.replace(mine.settings, **taken))
        origins = Origins(loaded.rows, foreign=loaded, life=object())
        holder.replace(lambda _: loaded, partial(setattr, holder, "origins", origins))


def _check_kind(a: Mergeable, b: Mergeable) -> None:
    if len({x._holder.contents.lent().parameters()["type"] for x in (a, b)}) > 1:
        raise mismatch("kind", type(a).__name__, type(b).__name__)


def _warn_of_lost_thresholds(a: Settings, b: Settings) -> None:
    if (a.thresholds, a.column_thresholds) == (b.thresholds, b.column_thresholds):
        return
    shared = a.shared_with(b)
    lost = sorted({*a.thresholds, *b.thresholds} - set(shared.thresholds))
    if shared.column_thresholds == ():
        reading = "has no default threshold"
    elif lost or (a.default_threshold != b.default_threshold and not shared.column_thresholds):
        reading = f"reads rates at {brief(shared.column_thresholds or shared.default_threshold)}"
    else:
        return
    dropped = f"does not keep the threshold(s) {lost}, which not all have, and " * bool(lost)
    warn_caller(
        f"the merge {dropped}{reading} unless told otherwise. Build all parts with the same "
        "thresholds",
        UserWarning,
    )


def holder_of(obj: Mergeable) -> Holder[Any]:
    return obj._holder


def state_of(obj: Mergeable) -> State:
    return obj._holder.frozen()


def settings_of(obj: Mergeable) -> Settings:
    return obj._holder.contents.settings


def like(model: _Object | None, state: State, origins: Origins | None = None) -> _Object:
    """Return an object that holds `state`, with the class and attributes of `model` if given."""
    kind = class_stored_as(state.parameters()["type"]) if model is None else type(model)
    obj = cast(_Object, object.__new__(kind))
    vars(obj).update({} if model is None else vars(model), _holder=Holder(state, origins))
    return obj


def part_of(container: Mergeable, state: State) -> Any:
    """Return a segment or a view as an object like the container's template."""
    return like(container._template, state)


def lined_up(
    obj: Mergeable,
    y_true: Labels,
    y_score: Numbers | None,
    weight: Numbers | None,
    mask: Numbers | None,
    time: Times | None = None,
) -> Batch:
    """Check the shapes of an update. Unlabelled scores may be given in either place."""
    task, tolerance = obj._holder.task, obj._holder.tolerance
    if not task.labelled:
        if y_true is not None and y_score is not None:
            raise TypeError("a ScoreHistogram takes scores alone, without labels")
        y_true, y_score = None, cast(Numbers, y_true) if y_score is None else y_score
    batch = line_up(task, y_true, cast(Numbers, y_score), weight, mask)
    if tolerance is not None:
        batch.set_times(time, tolerance)
    elif time is not None:
        raise TypeError("time= needs a Window or a Decay")
    return batch


def add_batch(
    obj: Mergeable,
    y_true: Labels,
    y_score: Numbers | None,
    weight: Numbers | None,
    mask: Numbers | None,
    time: Times | None = None,
    key: object = None,
) -> None:
    """Check and count the arguments of any `update`. Only `Segments` look at the key."""
    if is_traced(y_true if y_score is None else y_score):
        untraced(add_batch)(obj, y_true, y_score, weight, mask, time, key)
        return
    holder, batch = obj._holder, lined_up(obj, y_true, y_score, weight, mask, time)
    if time is not None or key is not None:
        check_indexes(y_true, y_score, key, time)
    if type(state := holder.contents) is Segmented:
        batch.set_keys(key, state.key_parts)
    holder.add(Unchecked(batch))


def took_one(
    obj: Mergeable, y_true: object, y_score: object, time: object = None, key: object = None
) -> bool:
    """Count a row of plain scalars, or return False if the arguments are anything else."""
    holder = obj._holder
    if holder.task.labelled:
        return holder.add_scalars(y_true, y_score, time, key)
    return y_score is None and holder.add_scalars(0, y_true, time, key)


def merge(states: Iterable[_Object]) -> _Object:
    """Add up accumulators, windows or segments one at a time, leaving each unchanged.

    Args:
        states: At least one, with settings that agree. A generator keeps only one in memory.

    Returns:
        A new object like the first, with the rows of all.

    >>> from streammetrics import BinaryMetrics
    >>> a, b = BinaryMetrics(), BinaryMetrics()
    >>> a.update([0, 1], [0.1, 0.35])
    >>> b.update([0, 1], [0.4, 0.8])
    >>> a.roc_auc(), b.roc_auc(), merge([a, b]).roc_auc()
    (1.0, 1.0, 0.75)
    """
    total = None
    for state in states:
        if not isinstance(state, Mergeable):
            raise TypeError(f"cannot merge a {type(state).__name__}; load() a shard file first")
        if total is None:
            total = state.copy()
        else:
            total += state
    if total is None:
        raise ValueError("nothing to merge: give at least one accumulator")
    return total
