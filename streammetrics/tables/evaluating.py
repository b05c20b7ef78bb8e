"""The one evaluator: from files, frames and partitions to `Counts`."""

import dataclasses
import lzma
import math
import os
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa

from streammetrics.accumulators.holder import Origins
from streammetrics.accumulators.mergeable import holder_of
from streammetrics.inputs.ambiguity import check_indexes
from streammetrics.tables.buckets import Dealer
from streammetrics.tables.counting import Counter, check_room
from streammetrics.tables.counts import TOTAL, Counts
from streammetrics.tables.formats.columns import Block, Wanted
from streammetrics.tables.formats.frames import frame_blocks, is_frame
from streammetrics.tables.formats.paths import table_files
from streammetrics.tables.formats.reading import Dialect, read_blocks
from streammetrics.tables.parse.labels import check_positive_occurred
from streammetrics.tables.parse.parser import Fields, Notation, Parser
from streammetrics.tables.periods import Period
from streammetrics.tables.plan import Plan
from streammetrics.tables.predicted import check_predictions
from streammetrics.tables.slicing import check_slices

Progress = Callable[[str, int], object]  # It is told each table's name, and the rows so far.
_READ_ERRORS = ValueError, OSError, EOFError, zlib.error, lzma.LZMAError, pa.ArrowException


class Table(NamedTuple):
    """A file, a frame or a partition."""

    name: str  # For messages; empty for a frame.
    blocks: Callable[[Wanted], Iterable[Block]]


def tables_in(source: object, plan: Plan) -> tuple[list[Table], list[str]]:
    """Return a source's tables, and notes on what was passed over."""
    if is_frame(source):
        tables, notes = [Table("", partial(frame_blocks, source))], list[str]()
        once = isinstance(source, pa.RecordBatchReader)
    else:
        patterns = list(source) if isinstance(source, list | tuple) else [source]
        if not patterns or not all(isinstance(each, str | os.PathLike) for each in patterns):
            raise TypeError(
                "expected paths, a data frame in this process, or an Arrow stream; got "
                f"{type(source).__name__} {source!r:.60}"
            )
        files, notes = table_files(cast(list[str], patterns))
        dialect = Dialect(plan.encoding, plan.header, plan.quotes)
        tables = [Table(str(file), partial(read_blocks, file, dialect=dialect)) for file in files]
        once = not all(file.is_regular for file in files)
    if once and plan.delay:
        raise ValueError(
            "--delay reads the rows twice, so they cannot come from a pipe or a reader"
        )
    return tables, notes


class Evaluator:
    def __init__(
        self, plan: Plan, progress: Progress | None = None, parser: Parser | None = None
    ) -> None:
        self.plan, self.parser, self._progress = plan, parser or Parser(plan), progress
        self.parser.most_keys = plan.max_segments
        self.counter = Counter(self.parser)
        self._rows = self.unreadable = 0
        self.where = ""  # How a message starts that is about the table being read.
        self._first_fault: str | None = None
        # Once glibc has freed an array this large, it keeps the memory of one block for the next.
        np.empty(1 << 24, np.uint8)

    def count(self, tables: Sequence[Table]) -> None:
        for _, fields in self.read(tables, self.plan.everything):
            self.counter.count(fields)

    def read(
        self, tables: Sequence[Table], wanted: Wanted, roles_had: Collection[str] = ()
    ) -> Iterator[tuple[Block, Fields]]:
        """Yield each block, parsed. An error in reading names its table."""
        for table in tables:
            if self.plan.has_repeats:  # They are spread over buckets file by file.
                self.counter.flush()
            where = self.where = table.name and f"{table.name}: "
            try:
                for block, fields in self._parsed(table, wanted, where, roles_had):
                    yield block, fields
                    self._rows += block.length
                    if self._progress:
                        self._progress(table.name, self._rows)
            except _READ_ERRORS as error:
                raise ValueError(f"{where}{getattr(error, 'strerror', None) or error}") from error

    def _parsed(
        self, table: Table, wanted: Wanted, where: str, roles_had: Collection[str]
    ) -> Iterator[tuple[Block, Fields]]:
        notation, dealer, parser = Notation.of(self.plan), Dealer(self.plan), self.parser
        for block in table.blocks(wanted):
            fields, faults = parser.parse(block, notation, roles_had) if block.length else ({}, {})
            entries = set(wanted.paired) & set(wanted.names) if block.length else set()
            if entries.issubset(block.columns) != entries.issubset(parser.plan.scores):
                raise ValueError("its score columns are not those of the files before it")
            if faults := {**block.unreadable, **faults}:
                self.note_fault(faults[min(faults)], where)
            self.unreadable += len(block.unreadable)
            if block.length:
                yield block, dealer.dealt(fields)

    def note_fault(self, problem: str, where: str = "") -> None:
        if self.plan.until == -math.inf:  # The second reading will tell whether the row counts.
            return
        if not self.plan.skip_invalid:
            raise ValueError(f"{problem}. --skip-invalid leaves such rows out")
        self._first_fault = self._first_fault or where + problem

    def counts(self) -> Counts | None:
        counts = self.counter.counts(self.unreadable)
        seen = list(self.parser.labels.seen) if counts and self.plan.label else []
        return counts and dataclasses.replace(
            counts, first_fault=self._first_fault, labels_seen=seen
        )


def count_partition(plan: Plan, table: Table) -> Counts | None:
    evaluator = Evaluator(plan)
    evaluator.count([table])
    return evaluator.counts()


def count_source(
    source: object, labels: object, progress: Progress | None, plan: Plan
) -> Counts | None:
    """Count files or a frame in this process, with the `labels` of another if given."""
    evaluator, (tables, notes), join = Evaluator(plan, progress), tables_in(source, plan), {}
    label_tables, more = ([], []) if labels is None else tables_in(labels, plan)
    if labels is None:
        evaluator.count(tables)
    elif plan.ids:
        from streammetrics.tables.joining import count_joined

        join = count_joined(evaluator, tables, label_tables)
    else:
        from streammetrics.tables.pairing import count_paired

        check_indexes(source, labels)
        count_paired(evaluator, tables, label_tables)
    counts = evaluator.counts()
    return counts and dataclasses.replace(counts, join=join, notes=notes + more)


def counted(plan: Plan, count: Callable[[Plan], Counts | None]) -> Counts:
    """Have an engine `count`, and refuse what only the whole of the rows shows to be wrong."""
    if plan.delay:  # Only a first reading tells which rows are too recent.
        first = count(dataclasses.replace(plan, until=-math.inf))
        if first and first.too_recent:
            plan = dataclasses.replace(plan, until=first.newest - plan.delay)
    if (counts := count(plan)) is None:
        raise ValueError("there are no rows below the header")
    check_limits(counts, plan)
    total = counts.first[TOTAL]
    if not total.count and counts.too_recent:
        newest = cast(Period, plan.period).text_of(counts.newest)
        raise ValueError(f"no row is left to count; all are within --delay of the newest, {newest}")
    if not total.count and total.skipped:
        raise ValueError(f"all {total.skipped:,} rows are invalid; drop --skip-invalid to see why")
    if not total.count:
        raise ValueError(f"no row is left to count; {counts.ignored:,} have an ignored label")
    check_positive_occurred(plan.pos_label, counts.labels_seen)
    for model, states in counts.models.items() if counts.spellings else ():
        check_predictions(plan.models[model][0], states[TOTAL], counts.spellings or ())
    return counts


def check_limits(counts: Counts, plan: Plan) -> None:
    """For the sum of all partitions."""
    for cut in counts.cuts:
        check_room(counts, cut)
    check_slices(counts, plan.max_segments)
    for states in counts.models.values():
        for state in states.values():
            holder_of(state).origins = Origins()  # These rows are new, though they came as shards.
