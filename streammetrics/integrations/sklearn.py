"""scikit-learn: a scorer for any read-out, and faster twins of its functions for ranking."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from streammetrics.accumulators.scoring import score
from streammetrics.inputs.arrays import Foreign
from streammetrics.readouts import catalog, naming
from streammetrics.runtime.aliases import Array, Json
from streammetrics.runtime.extras import needs_extra

with needs_extra("sklearn"):
    from sklearn.utils.metadata_routing import MetadataRequest

    from streammetrics.integrations.sklearn_ranking import (
        average_precision_score,
        det_curve,
        precision_recall_curve,
        roc_auc_score,
        roc_curve,
    )

__all__ = [
    "average_precision_score",
    "det_curve",
    "precision_recall_curve",
    "roc_auc_score",
    "roc_curve",
    "scorer",
]


def scorer(
    metrics: str | Iterable[str] | Mapping[str, str] = "roc_auc", **settings: object
) -> "Scorer":
    """Return a `scoring` for `GridSearchCV`, `cross_validate` and the like.

    A read-out where lower is better is negated, under its own name. Scores come from
    `predict_proba` or, failing that, from `decision_function`, whose threshold is 0. To route
    weights to it, call ``set_score_request(sample_weight=True)``.

    Args:
        metrics: A read-out's name; or a list or a dict of them, which share one prediction.
        **settings: As for `score`. Of two classes, `pos_label` is by default the later one.

    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.model_selection import cross_val_score
    >>> rows, labels = [[1], [2], [3], [4]] * 2, [0, 0, 1, 1] * 2
    >>> cross_val_score(LogisticRegression(), rows, labels, scoring=scorer("ks"), cv=2).tolist()
    [1.0, 1.0]
    """
    return Scorer(metrics, settings)


class Scorer:
    def __init__(self, metrics: str | Iterable[str] | Mapping[str, str], settings: Json) -> None:
        self._single = isinstance(metrics, str)
        listed = [metrics] if isinstance(metrics, str) else metrics
        self._names = dict(listed) if isinstance(listed, Mapping) else {n: n for n in listed}
        self._settings = settings
        self._weights: bool | str | None = None
        for name in self._names.values():
            naming.check_known(name)
            if "@average=none" in name.lower():
                raise ValueError(f"{name!r} gives a value per class, and a scorer needs one number")

    def __call__(
        self,
        estimator: Foreign,
        X: Foreign,
        y_true: ArrayLike,
        sample_weight: ArrayLike | None = None,
    ) -> float | dict[str, float]:
        scores, settings = _predicted(
            estimator, X, np.ndim(y_true) > 1 and np.shape(y_true)[1] > 1, dict(self._settings)
        )
        found = score(y_true, scores, self._names, sample_weight=sample_weight, **settings)
        signed = {key: _sign(name) * found[key] for key, name in self._names.items()}
        return next(iter(signed.values())) if self._single else signed

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say whether to take routed weights, or under which name, as for any scorer."""
        self._weights = sample_weight
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=self._weights)
        return request

    def __repr__(self) -> str:
        return f"scorer({next(iter(self._names)) if self._single else self._names!r})"


def _sign(name: str) -> int:
    base = (naming.end_in(name) or [name])[0].partition("@")[0]
    return -1 if catalog.CATALOG[base].higher_is_better is False else 1


def _predicted(
    estimator: Foreign, rows: Foreign, multilabel: bool, settings: Json
) -> tuple[Array, Json]:
    """The scores, and the settings under which they mean what the estimator does."""
    probabilities = hasattr(estimator, "predict_proba")
    scores = (estimator.predict_proba if probabilities else estimator.decision_function)(rows)
    settings = settings if probabilities else {"thresholds": [0.0]} | settings
    if isinstance(scores, list):  # One pair of columns for each label.
        pairs = zip(scores, estimator.classes_, strict=True)
        return np.column_stack([each @ np.equal(known, 1) for each, known in pairs]), settings
    if multilabel:
        return scores, settings
    classes: list[Hashable] = np.asarray(estimator.classes_).tolist()
    if len(classes) != 2:
        return scores, {"classes": classes} | settings
    if (positive := settings.setdefault("pos_label", classes[1])) not in classes:
        raise ValueError(f"pos_label={positive!r} is not one of the estimator's classes {classes}")
    later = classes.index(positive)
    return scores[:, later] if scores.ndim > 1 else scores * (1 if later else -1), settings
