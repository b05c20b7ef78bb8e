"""A pytest plugin that puts our five functions in place of scikit-learn's, in its own tests."""

import pytest

from streammetrics.integrations import sklearn as ours

NAMES = [name for name in ours.__all__ if name != "scorer"]


def _swapped(value):
    name = getattr(value, "__name__", None)
    return getattr(ours, name) if name in NAMES and callable(value) else value


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Its modules have them by name, and its parameters by value."""
    for item in items:
        for name in NAMES:
            setattr(item.module, name, getattr(ours, name))
        parameters = getattr(getattr(item, "callspec", None), "params", {})
        parameters.update({key: _swapped(value) for key, value in parameters.items()})
