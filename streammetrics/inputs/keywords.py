"""Naming our keyword to those who know another library's."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

_Arguments = ParamSpec("_Arguments")

_ELSEWHERE = {
    "ignore_index": "ignore_label=",
    "num_classes": "the first argument of MulticlassMetrics",
    "num_labels": "the first argument of MultilabelMetrics",
    "num_thresholds": "bins=Bins.uniform(n), though the default needs no tuning",
    "threshold": "thresholds=[...]",
    "average": "an argument of a read-out, as in f1(average=...)",
    "top_k": "an argument of a read-out, as in accuracy(top_k=...)",
    "max_fpr": "an argument of a read-out, as in roc_auc(max_fpr=...)",
    "nan_strategy": "on_invalid=",
    "task": "the class: BinaryMetrics, MulticlassMetrics or MultilabelMetrics",
}
_OF_OTHER_TASKS = ("lower_is_better", "curves")  # The task says what to do without them.


def checked_keywords(
    options: type | None = None,
) -> Callable[[Callable[_Arguments, None]], Callable[_Arguments, None]]:
    """For a constructor, whose ``**`` keywords are the keys of the TypedDict `options`."""

    def decorate(constructor: Callable[_Arguments, None]) -> Callable[_Arguments, None]:
        _, *own = inspect.signature(constructor).parameters.values()
        known = [each.name for each in own if each.kind != each.VAR_KEYWORD]
        known += options.__annotations__ if options else ()

        @wraps(constructor)
        def checked(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> None:
            for name in keywords:
                if name not in known and not (options and name in _OF_OTHER_TASKS):
                    ours = f"Here that is {_ELSEWHERE[name]}" if name in _ELSEWHERE else ""
                    raise TypeError(
                        f"{type(arguments[0]).__name__} has no keyword {name!r}. "
                        + (ours or f"It takes {', '.join(known)}")
                    )
            constructor(*arguments, **keywords)

        return checked

    return decorate
