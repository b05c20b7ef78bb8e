"""Plots (extra `plot`) and an interactive HTML report that works offline (extra `report`)."""

from streammetrics.report.decision_plots import plot_cost, plot_decision, plot_risk_coverage
from streammetrics.report.page import render_report, write_report
from streammetrics.report.plots import (
    plot_calibration,
    plot_confusion_matrix,
    plot_det,
    plot_pr,
    plot_roc,
    plot_scores,
    plot_thresholds,
)

__all__ = [
    "plot_calibration",
    "plot_confusion_matrix",
    "plot_cost",
    "plot_decision",
    "plot_det",
    "plot_pr",
    "plot_risk_coverage",
    "plot_roc",
    "plot_scores",
    "plot_thresholds",
    "render_report",
    "write_report",
]
