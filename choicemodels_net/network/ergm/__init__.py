"""Exponential random graph models, of one network and of a series."""

from .component import DegeneracyError
from .results import ERGMResults, PosteriorResults
from .static import ERGM
from .temporal import TERGM, TERGMResults

__all__ = ["ERGM", "TERGM", "DegeneracyError", "ERGMResults", "PosteriorResults", "TERGMResults"]
