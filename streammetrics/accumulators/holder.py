"""The one path by which rows reach a state, on which each change is all or nothing."""

import os
import weakref
from collections.abc import Callable
from functools import partial
from typing import Generic, NamedTuple, TypeVar, cast

from streammetrics import kernels
from streammetrics.inputs.binary_arrays import Arguments, BadRowError, BinaryArrays
from streammetrics.inputs.checking import Input
from streammetrics.inputs.clock import plain_time
from streammetrics.inputs.keys import check_length
from streammetrics.runtime.aliases import Array, Dtype, Memory
from streammetrics.runtime.forks import after_fork, next_lock
from streammetrics.runtime.limits import MAX_EXACT_SCORES, MAX_ROWS, check_exact_scores
from streammetrics.runtime.signals import Step, in_one_step
from streammetrics.runtime.warn import warn_caller
from streammetrics.stores import buffer
from streammetrics.stores.live import LiveTally
from streammetrics.stores.segmented import Segmented
from streammetrics.stores.state import State
from streammetrics.stores.tally import Tally

_State = TypeVar("_State", bound=State)

# Large, since each chunk costs some time per segment and step, or per column.
_SCORES_PER_CHUNK = 1 << 20
_ROWS_PER_CHUNK = 1 << 16
# Going to an array and back costs as much as this many small batches.
_BATCHES_BEFORE_LIVE = 8
_SMALL_BATCH, _ROWS_BEFORE_BUFFER = 4096, 256
_ATTEMPTS = 3


class Origins(NamedTuple):
    """Which rows did not arise in this process, so that snapshots can leave them out."""

    foreign_rows: int = 0  # Loaded, or inherited by a fork.
    from_file: bool = False  # Rows that came as bytes are new to whatever they are added to.
    foreign: State | None = None  # The rows themselves, kept only once snapshots need them.
    life: object = None  # Another object whenever the rows are replaced wholesale.


class Holder(Generic[_State]):
    """The rows are those of `contents` and then those of `buffer`. The lock covers both.

    New rows go into the buffer, or in place into a live tally, or else into the next state, which
    is built aside. So a signal handler on a thread that holds the lock finds whole batches.
    """

    def __init__(self, state: _State, origins: Origins | None = None) -> None:
        self.lock, self.pid = next_lock(), os.getpid()
        self.contents: State | LiveTally = state
        self.buffer = buffer.Buffer()
        self.feeders: dict[object, Callable[[], object]] = {}  # Each adds rows that wait elsewhere.
        self.origins = origins or Origins()
        self.task, self.tolerance = state.settings.task, state.tolerance
        self._batches, self._has_overflowed = 0, False
        self._ticket = [None]  # Each change uses it up and leaves another.
        _holders.add(cast("Holder[State]", self))

    def lent(self) -> _State:
        """Return the state for a read. Hold the lock until that is done."""
        if self.feeders:
            self._gather()
        if self.buffer:
            self.flush()
        return cast(_State, self.contents.lent())

    def _gather(self) -> None:
        for feeder in list(self.feeders.values()):
            feeder()

    def frozen(self) -> _State:
        """Return the state to keep."""
        with self.lock:
            return self.lent().frozen()

    def flush(self) -> None:
        """Count the rows of the buffer."""
        self.change(lambda state: state)

    def change(self, function: Callable[[_State], State], *also: Step) -> None:
        """Move to a function of the state, and take any other steps at the same instant."""
        self._batches = 0
        self.replace(lambda state: function(state.frozen()), *also)

    def replace(self, function: Callable[[_State], State | LiveTally], *also: Step) -> None:
        """As `change`, but the function is only lent the state."""
        with self.lock:
            self._gather()
            for _ in range(_ATTEMPTS):
                ticket, before = self._ticket, self.contents
                if isinstance(before, LiveTally):
                    before.close()  # Or a handler could add rows to it that the next state lacks.
                state, (waiting, taking) = before.lent(), self.buffer.waiting()
                for rows in waiting:
                    state = state.frozen().plus(rows, alone=True)
                moved = partial(setattr, self, "contents", function(cast(_State, state)))
                if self._commit(ticket, *also, moved, *taking):
                    return
        raise RuntimeError("signal handlers keep changing this object while it is being updated")

    def _commit(self, ticket: list[None], *steps: Step) -> bool:
        """Take the steps, unless a signal handler has made a change since the ticket was drawn."""
        renewal = [None]
        try:
            renewed = partial(setattr, self, "_ticket", renewal)
            in_one_step(partial(ticket.index, None), *steps, ticket.clear, renewed)
        except ValueError:
            if ticket or self._ticket is renewal:  # Then a step or a handler raised it.
                raise
            return False
        return True

    def add_scalars(
        self, label: object, score: object, time: object = None, key: object = None
    ) -> bool:
        """Take one row of plain values, or return False if it must come as a `Batch`."""
        if type(score) is not float:
            if not isinstance(score, float):
                return False
            score = float(score)
        try:
            side = self.task.plain_labels[label]
        except (KeyError, TypeError):
            return False
        if self.tolerance is not None:
            time = plain_time(time, self.tolerance)
        if score != score or (time is None) != (self.tolerance is None):
            return False
        with self.lock:
            scalars = self.buffer.scalars
            if len(scalars) >= buffer.MOST_SCALARS:
                self.flush()
            if not scalars and not self._may_buffer(0):
                return False
            if key is not None and key not in self.buffer.keys:
                check_length(key)
                if not self.buffer.admits([key], cast(Segmented, self.contents)):
                    return False
            scalars.extend((side, score, time, key))
        return True

    def add_in_one_call(
        self,
        labels: Array | Memory,
        scores: Array | Memory,
        weights: Array | None,
        mask: Array | None,
        ignored: float | None,
        rows: int,
        dtype: Dtype,
    ) -> bool:
        """Take the fields of `BinaryArrays` if one kernel call will do, and else change nothing.

        That spares a small batch all else that `add` does. `rows` and `dtype` are the scores'.
        """
        with self.lock:
            held = self.contents
            if type(held) is LiveTally:
                if rows >= held.most_in_place or not (weights is None or held.weighted):
                    return False
                edges, counts = held.settings.edges, held.dense.flat
                plan, table, squares, added = edges.plan, edges.table, held.squares, held.added
                counted = kernels.count_binary(
                    labels, scores, weights, mask, ignored, plan, table, counts, squares, added
                )
                return counted >= 0
            arrays = weights is None and (self.buffer.arrays or self._arrays_for(rows, dtype))
            if not arrays:
                return False
            sides, copies, filled = arrays
            return dtype == copies.dtype and kernels.sift_binary(
                labels, scores, None, mask, ignored, sides, copies, None, filled
            )

    def add_arrays(self, arguments: Arguments) -> bool:
        """Take binary rows as they lie, or return False if they must come as a `Batch`."""
        try:
            self.add(BinaryArrays(*arguments))
        except BadRowError:
            return False
        return True

    def _arrays_for(self, rows: int, dtype: Dtype) -> buffer.Arrays | None:
        """They are for small batches, once enough have come to be worth the memory."""
        tally = cast(Tally, self.contents)
        small = rows <= _SMALL_BATCH and tally.rows >= _ROWS_BEFORE_BUFFER
        wanted = small and not tally.known_on_grid and self._may_buffer(0)
        return self.buffer.open_arrays(dtype) if wanted else None

    def _may_buffer(self, rows: int) -> bool:
        """Whether the state has room for a full buffer: a row once taken is never refused."""
        limit = MAX_EXACT_SCORES if self.contents.settings.exact else MAX_ROWS
        most = buffer.MOST_SCALARS // buffer.FIELDS + buffer.ROWS + self.buffer.backlog + rows
        return self.contents.rows < limit - most

    def add(self, batch: Input, *also: Step) -> None:
        """Check and count a batch, and take any other steps at the same instant."""
        with self.lock:
            if self.buffer.scalars:
                self.flush()
            ticket, held = self._ticket, self.contents
            if held.settings.exact and self.task.curves:
                check_exact_scores(0, batch.size)
            steps = None
            if isinstance(held, LiveTally):
                steps = self._adding_in_place(held, batch)
            elif isinstance(held, Segmented):
                steps = self._buffering(held, batch)
            if not (steps and self._commit(ticket, *steps, *also)):
                self.replace(partial(self._counted, batch), *also)
        self.warn_of_overflow()

    @property
    def _scores_per_chunk(self) -> int:
        if not isinstance(self.contents, (LiveTally, Tally)):
            return _SCORES_PER_CHUNK
        width = self.task.width if self.task.curves else 8
        return min(_SCORES_PER_CHUNK, _ROWS_PER_CHUNK * width)

    def _adding_in_place(self, live: LiveTally, batch: Input) -> list[Step] | None:
        """A larger batch goes to a copy, which then costs little beside it."""
        most = max(self._scores_per_chunk, 4 * live.dense.size)
        if not (0 < batch.size <= most and live.takes(batch.length, batch.weighted)):
            return None
        (chunk,) = batch.chunks(live.settings, most)
        return live.adding(chunk())

    def _buffering(self, state: Segmented, batch: Input) -> list[Step] | None:
        room = state.most_buffered - self.buffer.backlog
        if not (0 < batch.size <= room and self._may_buffer(batch.size)):
            return None
        checked = [chunk() for chunk in batch.chunks(state.settings, _SCORES_PER_CHUNK)]
        valid = all(rows.skipped is None for rows in checked)
        admitted = valid and self.buffer.admits(checked[0].key_names, state)
        return self.buffer.appending(checked) if admitted else None

    def _counted(self, batch: Input, state: State) -> State | LiveTally:
        """Return a lent state with more rows, leaving it as it is."""
        total: State | LiveTally = state
        chunks = batch.chunks(state.settings, self._scores_per_chunk)
        for done, chunk in enumerate(chunks):
            left = batch.size * (len(chunks) - done) // len(chunks)
            if isinstance(total, Tally) and self._should_go_live(total, left):
                total = LiveTally(total)
            if isinstance(total, LiveTally) and total.takes(batch.length, batch.weighted):
                return total.filled(chunks[done:], left)
            total = total.plus(chunk(), alone=True)
        return state.frozen() if total is state else total

    def _should_go_live(self, tally: Tally, scores: int) -> bool:
        was_live = isinstance(self.contents, LiveTally)
        if not tally.known_on_grid:
            return False
        self._batches += 1
        cells = tally.layout.width * tally.layout.edges.bins
        return was_live or 8 * scores >= cells or self._batches >= _BATCHES_BEFORE_LIVE

    def warn_of_overflow(self) -> None:
        """Say it once, and while there is still time to start again."""
        state = self.contents
        if isinstance(state, Segmented) and state.overflow.rows and not self._has_overflowed:
            self._has_overflowed = True
            warn_caller(
                f"there are more keys than max_segments={state.max_segments:,}. The rows of the "
                "others go to `overflow`, where total() counts them and mean() refuses them. To "
                "keep every key, raise max_segments",
                UserWarning,
            )


_holders: "weakref.WeakSet[Holder[State]]" = weakref.WeakSet()


def _note_inherited_rows() -> None:
    for holder in list(_holders):
        if holder.pid != os.getpid():
            holder.origins, holder.pid = Origins(holder.lent().rows, life=object()), os.getpid()


after_fork(_note_inherited_rows)
