"""Thresholds as users give them: one, a list, or one for each label by its name."""

import math
from collections.abc import Hashable, Iterable, Mapping
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from streammetrics.inputs.arrays import Foreign
from streammetrics.inputs.names import brief, plain
from streammetrics.inputs.tasks import Task

Thresholds = float | Iterable[float] | Mapping[Hashable, float]  # To declare.
Threshold = ArrayLike | Mapping[Hashable, float] | Mapping[str, float] | None  # To read at.


def by_name(given: Foreign, task: Task) -> list[float] | None:
    """The values of a dict or a Series in the order of the columns. None if there are no names."""
    if not (isinstance(given, Mapping) or (hasattr(given, "iloc") and task.columns)):
        return None
    named = {plain(name, "a threshold's name"): value for name, value in given.items()}
    default_index = not isinstance(given, Mapping) and list(named) == list(range(len(given)))
    if default_index and ({*named} != {*(task.columns or ())} or task.numbered):
        return None
    if not task.columns:
        raise ValueError(f"thresholds by name need several labels; got {brief(given)}")
    # Names that have been through JSON, or a command line, are text.
    names = [name if name in named else str(name) for name in task.columns]
    if {*names} != {*named} or len(named) < len(given):
        raise ValueError(
            f"thresholds by name must name each of the {task.noun} {brief(task.columns)} once; "
            f"got {brief(list(given.keys()))}"
        )
    return [named[name] for name in names]


def by_column(given: Threshold, task: Task) -> list[float]:
    """Return a threshold for each column, from one for all or one for each."""
    if type(given) is float:
        return [given] * task.width
    values = np.asarray(by_name(given, task) or given, np.float64)
    if values.shape not in ((), (task.width,)):
        each = f", or one for each of the {task.width} labels" * (task.width > 1)
        raise ValueError(f"threshold must be one number{each}; got shape {values.shape}")
    return [*np.broadcast_to(values, task.width).tolist()]


def listed(given: Foreign) -> list[float]:
    values = given.tolist() if hasattr(given, "tolist") else given
    values = list(values) if isinstance(values, Iterable) else [values]
    if not all(isinstance(value, Real) and math.isfinite(value) for value in values):
        raise ValueError(f"thresholds must be a list of finite numbers; got {brief(given)}")
    return [float(value) + 0.0 for value in values]
