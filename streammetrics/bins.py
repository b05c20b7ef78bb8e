"""Pickles of format 1 look for `Bins` here."""

from streammetrics.binning.bins import Bins

__all__ = ["Bins"]
