"""Stop XGBoost early by the false positive rate at a recall of 95%."""

import xgboost
from sklearn.datasets import make_classification
from sklearn.metrics import roc_curve

import streammetrics as sm


def fpr_at_95(scores, data):
    weights = data.get_weight() if len(data.get_weight()) else None
    return "fpr_at_95", sm.score(data.get_label(), scores, "fpr@tpr=0.95", sample_weight=weights)


x, y = make_classification(2000, random_state=0)
train, valid = xgboost.DMatrix(x[:1000], y[:1000]), xgboost.DMatrix(x[1000:], y[1000:])
booster = xgboost.train(
    {"objective": "binary:logistic", "disable_default_eval_metric": True},
    train,
    evals=[(valid, "valid")],
    custom_metric=fpr_at_95,
    maximize=False,
    early_stopping_rounds=3,
)

fpr, tpr, _ = roc_curve(y[1000:], booster[: booster.best_iteration + 1].predict(valid))
assert abs(booster.best_score - fpr[tpr >= 0.95].min()) < 1e-6
