"""What `accumulate` means, on any engine: partitions counted into a user's own template."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pyarrow as pa

from streammetrics.accumulators.mergeable import Mergeable, settings_of
from streammetrics.accumulators.segments import Segments
from streammetrics.inputs import ambiguity
from streammetrics.inputs.arrays import as_array
from streammetrics.inputs.tasks import Task
from streammetrics.monitor.timed import Timed
from streammetrics.tables.counting import check_room, update
from streammetrics.tables.counts import SEGMENTS, TOTAL, Counts
from streammetrics.tables.evaluating import Evaluator, Table, check_limits
from streammetrics.tables.formats.columns import Block, Wanted
from streammetrics.tables.formats.nested import as_lists, flattened, list_length
from streammetrics.tables.options import Names, listed, naming_keywords
from streammetrics.tables.parse.cells import Parsed
from streammetrics.tables.parse.keys import Keys
from streammetrics.tables.parse.parser import Fields, NumberReader, Parser
from streammetrics.tables.plan import Plan

# An object like the template, Segments of it, or a dict of those, as the arguments decide.
Result = Any
# It reads the wanted columns of each partition, has them counted there, and adds the counts up.
Engine = Callable[[Wanted, Callable[[Table], Counts | None]], Counts | None]


class _TypedParser(Parser):
    """Labels and keys keep their types, and the template's own rules judge the rows."""

    def __init__(self, plan: Plan, task: Task) -> None:
        super().__init__(plan)
        self._task, self.width = task, task.width

    def read_scores(self, numbers: NumberReader, names: list[str], column: pa.Array) -> Parsed:
        lists = None if self.plan.per_class or len(names) > 1 else as_lists(column)
        if lists is None or list_length(lists) != 2:
            return super().read_scores(numbers, names, column)
        pairs = numbers(flattened(lists, 2)).reshape(-1, 2)  # (negative, positive)
        ambiguity.check_second_column(pairs)
        return Parsed(pairs[:, 1])

    def read_label(self, column: pa.Array) -> Parsed:
        alone = self.plan.per_class and len(self.plan.label) == 1
        lists = as_lists(column) if alone else None
        if lists is not None or (alone and self._task.by_entry):
            return Parsed(self.matrix(column, lists, partial(as_array, argument="label")))
        return Parsed(as_array(column, "label"))

    def read_segments(self, numbers: NumberReader, name: str, column: pa.Array) -> Parsed:
        return self.keys.setdefault(name, Keys(name, self.most_keys)).as_typed(column)

    def mark_bad_rows(self, block: Block, fields: Fields) -> dict[int, str]:
        return {}


def _blank(plan: Plan, template: Mergeable) -> Counts:
    cut, blank = (SEGMENTS, Segments(template, plan.max_segments)) if plan.by else (TOTAL, template)
    return Counts({model: {cut: blank.empty()} for model in plan.models}, by=list(plan.by))


def _count(plan: Plan, template: Mergeable, table: Table) -> Counts:
    parser, counts = _TypedParser(plan, settings_of(template).task), _blank(plan, template)
    for _, fields in Evaluator(plan, parser=parser).read([table], plan.everything):
        keys = parser.segments(fields) if plan.by else None
        try:
            for model in plan.models:
                update(counts.main(model), plan, model, fields, keys)
        except ValueError as error:
            raise ValueError(f"{table.name}: {error}") from None
        check_room(counts, counts.cuts[0])
    return counts


def accumulated(
    engine: Engine,
    template: Mergeable,
    label: Names,
    score: Names | Mapping[str, Names],
    weight: str | None,
    by: Names,
    max_segments: int,
    time: str | None,
) -> Result:
    if not isinstance(template, Mergeable) or isinstance(template, Segments):
        raise TypeError(
            "template must be an accumulator, a ScoreHistogram, a Window or a Decay; got "
            f"{template!r:.100}. For segments, pass by="
        )
    task, named = settings_of(template).task, score if isinstance(score, Mapping) else {"": score}
    models = {str(place): listed(columns) for place, columns in enumerate(named.values())}
    for wrong, message in [
        (not models or not all(models.values()), "score must name at least one column"),
        (task.labelled and label is None, "label must name the column of true labels"),
        (not task.labelled and label is not None, "a ScoreHistogram takes no label"),
        (isinstance(template, Timed) == (time is None), "time= goes with a Window or a Decay"),
    ]:
        if wrong:
            raise ValueError(message)

    def in_order(columns: list[str]) -> list[str]:
        """Columns that are named as the classes pair by those names."""
        classes = listed(task.columns)
        return classes if sorted(columns) == sorted(classes) else columns

    plan = Plan(
        label=in_order(listed(label)),
        models={name: in_order(columns) for name, columns in models.items()},
        per_class=bool(task.columns),
        weight=None if weight is None else str(weight),
        by=listed(by),
        max_segments=max_segments,
        time=time,
    )
    with naming_keywords({"max_segments"}):
        counts = engine(plan.everything, partial(_count, plan, template.empty()))
        check_limits(counts := counts or _blank(plan, template), plan)
    found = dict(zip(named, map(counts.main, models), strict=True))
    return found if isinstance(score, Mapping) else found[""]
