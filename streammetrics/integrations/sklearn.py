"""scikit-learn: a scorer for any read-out, and faster twins of its functions for ranking."""

from __future__ import annotations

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
) -> Scorer:
    """Return a `scoring` for `GridSearchCV`, `cross_validate` and the like.

    A read-out where lower is better is negated, under its own name. Scores come from
    `predict_proba` or, failing that or with `from_logits`, from `decision_function`. A rate that is
    given no threshold is that of `predict`, as in scikit-learn. To route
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
        multilabel, found = np.ndim(y_true) > 1 and np.shape(y_true)[1] > 1, dict[str, float]()
        for decided in set(map(self._is_decided, self._names.values())):
            names = {
                k: name for k, name in self._names.items() if self._is_decided(name) == decided
            }
            settings = self._settings | (
                {} if multilabel else _of_classes(estimator, y_true, self._settings)
            )
            scores, settings = (_decisions if decided else _scores)(estimator, X, settings, names)
            found |= score(y_true, scores, names, sample_weight=sample_weight, **settings)
        signed = {key: _sign(name) * found[key] for key, name in self._names.items()}
        return next(iter(signed.values())) if self._single else signed

    def _is_decided(self, name: str) -> bool:
        """Whether it is of the estimator's own decisions, which need not be those at 0.5."""
        base, *parts = (naming.end_in(name) or [name])[0].split("@")
        own = {part.partition("=")[0] for part in parts} & {"threshold", "top_k"}
        rate = "threshold" in catalog.CATALOG[base].arguments or base == "subset_accuracy"
        elsewhere = own or naming.sets_own_threshold(name) or "thresholds" in self._settings
        return rate and base != "net_benefit" and not elsewhere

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


def _of_classes(estimator: Foreign, y_true: ArrayLike, settings: Json) -> Json:
    classes: list[Hashable] = np.asarray(estimator.classes_).tolist()
    if len(classes) != 2:
        return {"classes": classes}
    positive = settings.get("pos_label", classes[1])
    given = {positive, *np.unique(y_true).tolist()} - {settings.get("ignore_label")}
    if unknown := given - {*classes}:
        raise ValueError(f"{unknown.pop()!r} is not one of the estimator's classes {classes}")
    return {"pos_label": positive}


def _decisions(estimator: Foreign, rows: Foreign, settings: Json, _: Json) -> tuple[Array, Json]:
    predicted, settings = np.asarray(estimator.predict(rows)), settings | {"from_logits": False}
    if "classes" in settings:
        return predicted, settings | {"curves": False}
    return (predicted == settings.get("pos_label", 1)) * 1.0, settings


def _scores(estimator: Foreign, rows: Foreign, settings: Json, names: Json) -> tuple[Array, Json]:
    """With the settings under which they mean what the estimator does."""
    if hasattr(estimator, "predict_proba") and not settings.get("from_logits"):
        scores = estimator.predict_proba(rows)
    else:
        if not settings.get("from_logits") and any("net_benefit" in n for n in names.values()):
            raise ValueError("net benefit needs predict_proba, or logits and from_logits=True")
        shapes = (v for k, v in estimator.get_params().items() if k.endswith("function_shape"))
        if "classes" in settings and "ovo" in shapes:
            raise ValueError("a score for each class needs decision_function_shape='ovr'")
        scores = estimator.decision_function(rows)
    if isinstance(scores, list):  # One pair of columns for each label.
        pairs = zip(scores, estimator.classes_, strict=True)
        return np.column_stack([each @ np.equal(known, 1) for each, known in pairs]), settings
    if (
        "pos_label" in settings
        and np.ndim(estimator.classes_) == 1
        and len(estimator.classes_) == 2
    ):
        later = list(estimator.classes_).index(settings["pos_label"])
        scores = scores[:, later] if scores.ndim > 1 else scores * (1 if later else -1)
    return scores, settings
