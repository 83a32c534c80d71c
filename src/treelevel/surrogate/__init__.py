"""Surrogates of smooth functions: fitted to a table, or trained on a live amplitude."""

from treelevel.surrogate.estimator import Surrogate
from treelevel.surrogate.validation import Comparison

__all__ = ["Comparison", "Surrogate"]
