"""The forms in which options name columns, classes and bands."""

import math
import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise

from streammetrics.tables.formats.columns import normalised

# One column's name, or several.
Names = Hashable | Sequence[Hashable]
Bands = Mapping[str, Iterable[float]] | str | Sequence[str]

_PAIR = re.compile(r"(.*[^<>!=])=([^=].*)", re.DOTALL)


@contextmanager
def naming_keywords(keywords: Collection[str]) -> Iterator[None]:
    """Messages speak of options. Make them speak of these keywords, for a caller in Python."""

    def keyword(found: re.Match[str]) -> str:
        name = (found[1] or "").replace("-", "_")
        if name in ("quotes", "no_quotes"):
            return f"quotes={name == 'quotes'}"
        return f"{name}=" if name in keywords else found[0]

    try:
        yield
    except ValueError as error:
        # Text in quotes is the user's own, and stays.
        message = re.sub(r"""(?<!\w)'[^']*'|"[^"]*"|--([a-z-]+)""", keyword, str(error))
        raise ValueError(message) from error.__cause__


def listed(given: object) -> list[str]:
    if given is None:
        return []
    return (
        [str(given)]
        if isinstance(given, str) or not isinstance(given, Iterable)
        else [*map(str, given)]
    )


def paired(given: object, option: str) -> list[tuple[str, str]]:
    """A dict or ``name=column`` entries as pairs; a column alone is paired with itself."""
    if isinstance(given, Mapping):
        pairs = [(str(name), str(column)) for name, column in given.items()]
    else:
        matches = [_PAIR.fullmatch(entry) for entry in listed(given)]
        pairs = [(found[1].strip(), found[2].strip()) for found in matches if found]
        if min(len(dict(pairs)), len({column for _, column in pairs})) < len(matches):
            pairs = [(entry, entry) for entry in listed(given)]
    for names in zip(*pairs, strict=True):
        if "" in names or len(set(names)) < len(names):
            raise ValueError(f"{option} has an empty or repeated column name: {', '.join(names)}")
    return pairs


def checked_bands(given: Bands | None) -> dict[str, list[float]]:
    if not isinstance(given, Mapping):
        entries = [entry.rpartition("=") for entry in listed(given)]
        given = {name.strip(): edges.split(",") for name, _, edges in entries}  # type: ignore[misc]
    try:
        bands = {name: list(map(float, edges)) for name, edges in given.items()}
    except (TypeError, ValueError):
        bands = {"": []}
    for name, edges in bands.items():
        ends = [-math.inf, *edges, math.inf]
        if not (name and edges and all(low < high for low, high in pairwise(ends))):
            raise ValueError("--bands takes a column and rising numbers, as in age=18,30,65")
    return bands


def model_columns(given: object, option: str) -> dict[str, list[str]]:
    """One column for each model, which is named after it unless a dict says otherwise."""
    named = given if isinstance(given, Mapping) else {column: column for column in listed(given)}
    return {name: [column] for name, column in paired(named, option)}


def class_models(given: object) -> dict[str, object]:
    """The entries of each model, from those of one, or a list or a dict of those of several."""
    if isinstance(given, str) or not isinstance(given, Collection):
        return {} if given is None else {"": given}
    values = list(given.values() if isinstance(given, Mapping) else given)
    if not all(isinstance(value, list | tuple | Mapping) for value in values):
        return {"": given}
    if isinstance(given, Mapping):
        return {str(name): entries for name, entries in given.items()}
    return {f"model {n}" * (len(values) > 1): entries for n, entries in enumerate(values, 1)}


def in_order_of(first: list[tuple[str, str]], other: list[tuple[str, str]]) -> list[str]:
    """A later model's columns for the first one's classes: by name if they can be, or in order."""
    classes, columns = [name for name, _ in first], dict(other)
    if sorted(classes) == sorted(columns):
        return [columns[name] for name in classes]
    names_classes = any(name != column or name in classes for name, column in other)
    if len(classes) != len(columns) or (names_classes and len(classes) > 1):
        raise ValueError(
            f"each --class-scores needs the same classes; got {', '.join(classes):.200} and "
            f"{', '.join(columns):.200}"
        )
    if are_crossed(classes, list(columns)):
        raise ValueError("give the columns of each --class-scores in the same order")
    return list(columns.values())


def are_crossed(labels: Sequence[str], scores: Sequence[str]) -> bool:
    """Whether each label's name is plainly part of a score column's, but in another order."""
    words = [set(normalised(score).split()) for score in scores]
    named = [[set(normalised(label).split()) <= some for some in words] for label in labels]
    return all(map(any, named)) and not all(row[i] for i, row in enumerate(named[: len(scores)]))
