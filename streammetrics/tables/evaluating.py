"""The one evaluator: from files, frames and partitions to `Counts`."""

import dataclasses
import lzma
import os
import zlib
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, cast

import pyarrow as pa

from streammetrics.accumulators.holder import Origins
from streammetrics.accumulators.mergeable import holder_of
from streammetrics.accumulators.segments import Segments
from streammetrics.tables.columns import Block, Wanted, normalised
from streammetrics.tables.counting import Counter, as_asked, check_room
from streammetrics.tables.counts import SEGMENTS, TOTAL, Counts
from streammetrics.tables.frames import frame_blocks, is_frame
from streammetrics.tables.labels import check_positive_occurred
from streammetrics.tables.parsing import Fields, Parser
from streammetrics.tables.paths import table_files
from streammetrics.tables.reading import Dialect, read_blocks
from streammetrics.tables.request import Request

_READ_ERRORS = ValueError, OSError, EOFError, zlib.error, lzma.LZMAError, pa.ArrowException


class Table(NamedTuple):
    """A file, a frame or a partition."""

    name: str  # For messages; empty for a frame.
    blocks: Callable[[Wanted], Iterable[Block]]


def tables_in(source: object, request: Request) -> tuple[list[Table], list[str]]:
    """Return a source's tables, and notes on what was passed over."""
    if is_frame(source):
        return [Table("", partial(frame_blocks, source))], []
    patterns = list(source) if isinstance(source, list | tuple) else [source]
    if not patterns or not all(isinstance(each, str | os.PathLike) for each in patterns):
        raise TypeError(
            "expected paths, a data frame in this process, or an Arrow stream; got "
            f"{type(source).__name__} {source!r:.60}"
        )
    files, notes = table_files(cast(list[str], patterns))
    dialect = Dialect(request.encoding, request.header, request.quotes)
    return [Table(str(file), partial(read_blocks, file, dialect=dialect)) for file in files], notes


class Evaluator:
    """`progress` is told each table's name and the rows read so far."""

    def __init__(
        self, request: Request, progress: Callable[[str, int], object] | None = None
    ) -> None:
        self.request = dataclasses.replace(request)  # Partitions share the one given.
        self.parser, self._progress = Parser(self.request), progress
        self.counter = Counter(self.request, self.parser)
        self._rows = self._unreadable = 0
        self._first_fault: str | None = None

    def count(self, tables: Sequence[Table]) -> None:
        wanted, counter = self.request.everything, self.counter
        self.read(tables, wanted, lambda _, fields: counter.count(counter.dealer.dealt(fields)))

    def read(
        self,
        tables: Sequence[Table],
        wanted: Wanted,
        take: Callable[[Block, Fields], None],
        roles_had: Collection[str] = (),
    ) -> None:
        """Hand each block over, parsed. An error names its table."""
        for table in tables:
            self.parser.start_file()
            self.counter.start_file()
            where = table.name and f"{table.name}: "
            try:
                for block, fields in self._parsed(table, wanted, where, roles_had):
                    take(block, fields)
                    self._rows += block.length
                    if self._progress:
                        self._progress(table.name, self._rows)
            except _READ_ERRORS as error:
                raise ValueError(f"{where}{getattr(error, 'strerror', None) or error}") from error

    def _parsed(
        self, table: Table, wanted: Wanted, where: str, roles_had: Collection[str]
    ) -> Iterator[tuple[Block, Fields]]:
        for block in table.blocks(wanted):
            if wanted.paired and block.length:
                self.request.settle(block.columns)
                entries = set(wanted.paired)
                if entries.issubset(block.columns) != entries.issubset(self.request.scores):
                    raise ValueError("its score columns are not those of the files before it")
            fields, faults = self.parser.parse(block, roles_had) if block.length else ({}, {})
            if faults := {**block.unreadable, **faults}:
                self.note_fault(faults[min(faults)], where)
            self._unreadable += len(block.unreadable)
            if block.length:
                yield block, fields

    def note_fault(self, problem: str, where: str = "") -> None:
        if not self.request.skip_invalid:
            raise ValueError(f"{problem}. --skip-invalid leaves such rows out")
        self._first_fault = self._first_fault or where + problem

    def unlabelled_segments(self) -> list[str]:
        """A note for each column with values that no counted row has, and no requirement tests."""
        counts, notes = self.counter.counts, []
        state = counts and counts.main()
        if not (counts and isinstance(state, Segments)):
            return []
        keys = [cast(tuple[Hashable, ...], key) if len(counts.by) > 1 else (key,) for key in state]
        for at, name in enumerate(counts.by):
            had = {key[at] for key in keys}
            lost = [value for value in self.parser.keys[name].names if value not in had]
            if lost and normalised(name) not in self.request.bands:
                notes.append(
                    f"{len(lost):,} value(s) of {name!r} have no row with both a score and a "
                    f"label, such as {lost[0]!r:.60}."
                )
        return notes

    def counts(self) -> Counts | None:
        """What was counted, for `checked` once all partitions are added up. None without rows."""
        self.counter.flush()
        counts = self.counter.counts
        if counts is None or self.request.template is not None:
            return counts
        models = {
            name: {
                cut: as_asked(self.request, state, self._unreadable * (cut in (TOTAL, SEGMENTS)))
                for cut, state in states.items()
            }
            for name, states in counts.models.items()
        }
        seen = list(self.parser.labels.seen) if self.request.label else []
        return dataclasses.replace(
            counts, models=models, first_fault=self._first_fault, labels_seen=seen
        )


def count_partition(
    request: Request, name: str, blocks: Callable[[Wanted], Iterable[Block]]
) -> Counts | None:
    evaluator = Evaluator(request)
    evaluator.count([Table(name, blocks)])
    return evaluator.counts()


def count_source(
    request: Request,
    source: object,
    labels: object = None,
    progress: Callable[[str, int], object] | None = None,
) -> Counts:
    """Count files or a frame in this process, joined to `labels` if given."""
    evaluator, (tables, notes), join = Evaluator(request, progress), tables_in(source, request), {}
    if labels is None:
        evaluator.count(tables)
    else:
        from streammetrics.tables.joining import count_joined

        label_tables, more = tables_in(labels, request)
        join, notes = count_joined(evaluator, tables, label_tables), notes + more
        evaluator.counter.flush()
        notes += evaluator.unlabelled_segments()
    return dataclasses.replace(checked(request, evaluator.counts()), join=join, notes=notes)


def checked(request: Request, counts: Counts | None) -> Counts:
    """Refuse what only the whole of the rows shows to be wrong."""
    if counts is None and request.template is not None:
        counts = Counter(request, Parser(request)).blank()
    if counts is None:
        raise ValueError("there are no rows below the header")
    for cut in counts.cuts:
        check_room(counts, cut)
    for states in counts.models.values():
        for state in states.values():
            holder_of(state).origins = Origins()  # These rows are new, though they came as shards.
    if request.template is None:
        total = counts.first[TOTAL]
        if not total.count and total.skipped:
            raise ValueError(
                f"all {total.skipped:,} rows are invalid; drop --skip-invalid to see why"
            )
        if not total.count:
            raise ValueError(f"no row is left to count; {counts.ignored:,} have an ignored label")
        check_positive_occurred(request.pos_label, counts.labels_seen)
    return counts
