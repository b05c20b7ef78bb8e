"""The one place where a state is replaced by the next, so that each change is all or nothing."""

import math
import os
import threading
import weakref
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar, cast

from streammetrics import kernels
from streammetrics.inputs import singles
from streammetrics.inputs.batch import Batch
from streammetrics.inputs.checking import Check, checked_rows, checks
from streammetrics.runtime.limits import MAX_EXACT_SCORES, MAX_ROWS, check_exact_scores
from streammetrics.runtime.locks import after_fork, next_lock, notice_fork
from streammetrics.runtime.signals import Step, in_one_step
from streammetrics.runtime.threads import on_threads, threads_for
from streammetrics.stores.live import LiveTally
from streammetrics.stores.state import State
from streammetrics.stores.tally import Tally
from streammetrics.stores.tray import TRAY_ROWS, Tray
from streammetrics.stores.unsplit import Unsplit

Contents = State | LiveTally | Tray | Unsplit
_State = TypeVar("_State", bound=State)

_MOST_SINGLES = 2048
# Large, since each chunk costs some time per segment and step, or per column.
_SCORES_PER_CHUNK = 1 << 20
_SCORES_PER_THREAD = 1 << 21
_ROWS_PER_CHUNK = 1 << 15
# Going to an array and back costs as much as this many small batches.
_BATCHES_BEFORE_LIVE = 8
_ATTEMPTS = 3


class Origins(NamedTuple):
    """Which rows did not arise in this process, so that snapshots can leave them out."""

    foreign_rows: int = 0  # Loaded, or inherited by a fork.
    from_file: bool = False  # Rows that came as bytes are new to whatever they are added to.
    foreign: State | None = None  # The rows themselves, kept only once snapshots need them.
    life: object = None  # Another object whenever the rows are replaced wholesale.


class Holder(Generic[_State]):
    """The rows are those of `contents` and then those of `inbox`. The lock covers both.

    A signal handler may run on a thread that holds the lock. It finds a whole state, since the
    next one is built aside, or by one kernel call.
    """

    def __init__(self, state: _State, origins: Origins | None = None) -> None:
        self.lock, self.pid = next_lock(), os.getpid()
        self.contents: Contents = state
        self.inbox: list[object] = []
        self.origins = origins or Origins()
        self.task, self.tolerance = state.settings.task, state.tolerance
        self.most_unsplit = state.most_unsplit
        self._batches = 0
        self._ticket = [None]  # Each change uses it up and leaves another.
        _holders.add(cast("Holder[State]", self))

    def lent(self) -> _State:
        """Return the state for a read. Hold the lock until that is done."""
        if self.inbox:
            self.flush()
        return cast(_State, self.contents.lent())

    def frozen(self) -> _State:
        """Return the state to keep."""
        with self.lock:
            return self.lent().frozen()

    def flush(self) -> None:
        """Count the rows of the inbox."""
        self.change(lambda state: state)

    def change(self, function: Callable[[_State], State], *also: Step) -> None:
        """Move to a function of the state, and take any other steps at the same instant."""
        self._batches = 0
        self.replace(lambda state: function(state.frozen()), *also)

    def replace(self, function: Callable[[_State], Contents], *also: Step) -> None:
        """As `change`, but the function is only lent the state."""
        with self.lock:
            for _ in range(_ATTEMPTS):
                ticket, before = self._ticket, self.contents
                if not isinstance(before, State):
                    before.close()  # Or a handler could add rows to it that the next state lacks.
                state, fields = before.lent(), self.inbox[:]
                if fields:
                    state = state.frozen().plus(singles.as_rows(fields), alone=True)
                moved = partial(setattr, self, "contents", function(cast(_State, state)))
                taken = partial(self.inbox.__delitem__, slice(len(fields)))
                if self._commit(ticket, *also, moved, taken):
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

    def add_one(
        self, label: object, score: object, time: object = None, key: object = None
    ) -> bool:
        """Take one row of plain values, or return False if it needs the general path's checks."""
        if type(score) is not float:
            if not isinstance(score, float):
                return False
            score = float(score)
        try:
            side = self.task.plain_labels[label]
        except (KeyError, TypeError):
            return False
        if self.tolerance is not None:
            time = singles.plain_time(time, self.tolerance)
        if score != score or (time is None) != (self.tolerance is None):
            return False
        with self.lock:
            if len(self.inbox) >= _MOST_SINGLES * singles.FIELDS:
                self.flush()
            if not self.inbox and not self.has_room_for(_MOST_SINGLES + TRAY_ROWS):
                return False
            self.inbox.extend((side, score, time, key))
        return True

    def has_room_for(self, rows: int) -> bool:
        """Whether rows may wait unchecked. One that was accepted must never be refused later."""
        limit = MAX_EXACT_SCORES if self.contents.settings.exact else MAX_ROWS
        return self.contents.rows < limit - rows

    def add(self, batch: Batch, *also: Step) -> None:
        """Check and count a batch, and take any other steps at the same instant."""
        with self.lock:
            if self.inbox:
                self.flush()
            ticket = self._ticket
            live, settings, size = self.contents, self.contents.settings, batch.scores.size
            if settings.exact and self.task.curves:
                check_exact_scores(0, size)
            chunk = _SCORES_PER_CHUNK
            if isinstance(live, Tally | LiveTally | Tray):
                chunk = min(chunk, _ROWS_PER_CHUNK * (self.task.width if self.task.curves else 8))
            # Larger batches go to a copy, which then costs little beside them.
            if isinstance(live, LiveTally) and 0 < size <= max(chunk, 4 * live.dense.size):
                (rows,) = checked_rows(settings, batch, max(size, chunk))
                taken = live.takes(len(rows.scores), rows.weights is not None)
                if taken and self._commit(ticket, *live.adding(rows), *also):
                    return
            elif (
                batch.keys is not None
                and batch.times is None
                and self._waited(ticket, batch, *also)
            ):
                return
            self.replace(lambda s: self._counted(s, batch, chunk), *also)

    def _waited(self, ticket: list[None], batch: Batch, *also: Step) -> bool:
        """Let keyed rows wait, unless there are then enough to split."""
        held, size = self.contents, batch.scores.size
        unsplit = held if isinstance(held, Unsplit) else Unsplit.of(held.lent())
        if not 0 < size <= self.most_unsplit - unsplit.backlog or not self.has_room_for(size):
            return False
        for rows in checked_rows(held.settings, batch, _SCORES_PER_CHUNK):
            if rows.skipped is not None:
                return False
            unsplit = unsplit.plus(rows) if len(rows.scores) else unsplit
        return self._commit(ticket, *also, partial(setattr, self, "contents", unsplit))

    def _counted(self, state: State, batch: Batch, chunk: int) -> State | LiveTally:
        """Return a lent state with more rows, leaving it as it is."""
        total: State | LiveTally = state
        chunks, length = checks(state.settings, batch, chunk), math.prod(batch.shape)
        for done, check in enumerate(chunks):
            if isinstance(total, LiveTally) and total.takes(length, batch.weights is not None):
                return _filled_on_threads(total, chunks[done:], batch.scores.size // len(chunks))
            rows = check()
            if isinstance(total, Tally) and self.should_go_live(total, rows.scores.size):
                total = LiveTally(total)
            total = total.plus(rows, alone=True)
        return state.frozen() if total is state else total

    def should_go_live(self, tally: Tally, scores: int) -> bool:
        was_live = isinstance(self.contents, LiveTally)
        if not (tally.known_on_grid and (was_live or kernels.worth_it(scores, shortcut=True))):
            return False
        self._batches += 1
        cells = tally.layout.width * tally.layout.edges.bins
        return was_live or 8 * scores >= cells or self._batches >= _BATCHES_BEFORE_LIVE


def _filled_on_threads(live: LiveTally, chunks: list[Check], scores_each: int) -> LiveTally:
    """Add to a tally that no one else has yet. Each further thread has counts of its own."""

    def filled(part: LiveTally, first: int, stop: int) -> LiveTally:
        for check in chunks[first:stop]:
            part.plus(check())
        return part

    threads = threads_for(len(chunks) * scores_each, max(_SCORES_PER_THREAD, 4 * live.dense.size))
    spans = pairwise(len(chunks) * i // threads for i in range(threads + 1))
    jobs = [partial(filled, live.blank() if i else live, *span) for i, span in enumerate(spans)]
    for part in on_threads(jobs, threads)[1:]:
        live.absorb(part)
    return live


class _Watchful(Holder[State]):
    """Every use of a holder begins by taking its lock, so that is the place to look for a fork."""

    @property
    def lock(self) -> "threading.RLock":  # type: ignore[override]
        notice_fork()
        return self.__dict__["lock"]  # type: ignore[no-any-return]


def watch_for_forks(holder: Holder[State]) -> None:
    """Notice even a fork that skips Python's hooks, as uWSGI's do, before any row is added.

    The class changes so that other holders pay nothing for it.
    """
    holder.__class__ = _Watchful


_holders: "weakref.WeakSet[Holder[State]]" = weakref.WeakSet()


def _note_inherited_rows() -> None:
    for holder in list(_holders):
        if holder.pid != os.getpid():
            holder.origins, holder.pid = Origins(holder.lent().rows, life=object()), os.getpid()


after_fork(_note_inherited_rows)
