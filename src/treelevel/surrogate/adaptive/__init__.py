"""Training on a live amplitude: cells that choose their own points, degrees and splits."""

from treelevel.surrogate.adaptive.evaluation_store import read_evaluations
from treelevel.surrogate.adaptive.summary import describe_training
from treelevel.surrogate.adaptive.training import train_surrogate

__all__ = ["describe_training", "read_evaluations", "train_surrogate"]
