"""Labels from a second table, paired with the predictions by position."""

from collections.abc import Iterator, Sequence
from itertools import chain

from streammetrics.tables.evaluating import Evaluator, Table
from streammetrics.tables.formats.columns import Block
from streammetrics.tables.parse.parser import Fields, length_of, some_rows


def count_paired(
    evaluator: Evaluator, predictions: Sequence[Table], labels: Sequence[Table]
) -> None:
    plan = evaluator.plan
    lefts = _fields(
        evaluator.read(predictions, plan.wanted(plan.scores, plan.details.values()), ["label"])
    )
    if (left := next(lefts, None)) is None:
        return
    roles = left.keys() - {"bad"}
    lacking = [name for role, name in plan.details.items() if role not in roles]
    rights = _fields(evaluator.read(labels, plan.wanted([*plan.label, *lacking]), roles))
    right, paired = next(rights, None), 0
    while left and right:
        if evaluator.unreadable:
            raise ValueError(
                "a line cannot be read, so later rows have no sure place; mend it, or give --id"
            )
        if odd := ", ".join(sorted(roles ^ (left.keys() - {"bad"}))):
            raise ValueError(f"the files of predictions differ in their columns ({odd})")
        rows = min(length_of(left), length_of(right))
        own, theirs = (some_rows(each, slice(rows)) for each in (left, right))
        bad = {"bad": own["bad"] | theirs["bad"]} if "bad" in own and "bad" in theirs else {}
        evaluator.counter.count(own | theirs | bad)
        left, right, paired = _rest(left, rows, lefts), _rest(right, rows, rights), paired + rows
    if left or right:
        own_rows, label_rows = (
            paired + sum(map(length_of, chain(filter(None, [first]), others)))
            for first, others in ((left, lefts), (right, rights))
        )
        raise ValueError(
            f"there are {own_rows:,} predictions and {label_rows:,} labels, so they cannot be "
            "paired by position; give --id"
        )


def _fields(blocks: Iterator[tuple[Block, Fields]]) -> Iterator[Fields]:
    return (fields for _, fields in blocks)


def _rest(fields: Fields, used: int, later: Iterator[Fields]) -> Fields | None:
    return some_rows(fields, slice(used, None)) if used < length_of(fields) else next(later, None)
