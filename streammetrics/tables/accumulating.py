"""What `accumulate` means, on any engine: the evaluator, counting into a user's own template."""

from collections.abc import Callable, Mapping
from typing import Any

from streammetrics.accumulators.mergeable import Mergeable, settings_of
from streammetrics.accumulators.segments import Segments
from streammetrics.monitor.timed import Timed
from streammetrics.tables.counts import Counts
from streammetrics.tables.request import Names, Request, listed, naming_keywords

# An object like the template, Segments of it, or a dict of those, as the arguments decide.
Result = Any


def accumulated(
    count: Callable[[Request], Counts],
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

    request = Request(
        template=template.empty(),
        label=in_order(listed(label)),
        models={name: in_order(columns) for name, columns in models.items()},
        per_class=bool(task.columns),
        weight=None if weight is None else str(weight),
        by=listed(by),
        max_segments=max_segments,
        time=time,
    )
    with naming_keywords({"max_segments"}):
        counts = count(request)
    found = dict(zip(named, map(counts.main, models), strict=True))
    return found if isinstance(score, Mapping) else found[""]
