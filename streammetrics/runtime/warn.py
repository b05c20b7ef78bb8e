"""Warnings that point at the user's own line."""

import sys
import warnings
from types import FrameType


def warn_caller(message: str, category: type[Warning]) -> None:
    frame: FrameType | None = sys._getframe()
    levels = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "streammetrics":
        frame, levels = frame.f_back, levels + 1
    warnings.warn(message, category, stacklevel=levels)
