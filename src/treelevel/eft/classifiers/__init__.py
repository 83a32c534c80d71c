"""The neural estimators of the likelihood ratio. Training needs the extra `nn`."""

from treelevel.eft.classifiers.mixture import MixtureClassifier
from treelevel.eft.classifiers.parametrised import NeuralClassifier

__all__ = ["MixtureClassifier", "NeuralClassifier"]
