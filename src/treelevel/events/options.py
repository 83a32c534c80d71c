"""What a user can say about how event files are read. The commands import this at start-up."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real

from treelevel.errors import InputError
from treelevel.files import PathLike

NORMALIZATIONS = ("mean", "sum", "total")
THEORY_CHOICES = ("scale", "pdf", "pdf:replicas", "pdf:hessian", "pdf:symmhessian")


@dataclass(frozen=True)
class ReadOptions:
    """The keyword arguments of `read_events`. Every one is optional.

    Attributes:
        order: highest degree to keep. By default 2, or what the weights demand.
        coefficients: keep these Wilson coefficients, and set the others to zero.
        card: a MadGraph reweight card, or an LHE file or banner whose header names the weights.
        param_card: a param card, or an LHE file or banner that holds one. It names the blocks and
            indices in `card`, and gives the generation point.
        generation_point: the coefficients at which the events were generated, if no card says.
        stored_coefficients: the names, in their stored order, for `p_C` or `EFTfitCoefficients`.
        tolerance: largest residual of the polynomial, relative to an event's largest weight.
        background: ignore any reweighting, and take the nominal weights as the SM.
        tree: the tree to read in a ROOT file.
        weight_column: the column of nominal weights.
        normalization: a file's cross section is the "mean" or the "sum" of its weights, or the
            weights of all files add up to it ("total").
        cross_section_pb: rescale so that the nominal weights, before any selection, sum to this.
        k_factor: a factor on all weights.
        objects: named four-vectors or collections, as expressions.
        features: named features, as expressions; or a list of expressions or column names.
        selection: an expression that is true for the events to keep.
        smearing: relative resolutions of generator-level objects, such as `{"jets": 0.1}`.
        theory: turn stored "scale" and "pdf" weights into nuisance parameters.
    """

    order: int | None = None
    coefficients: Sequence[str] | None = None
    card: PathLike | None = None
    param_card: PathLike | None = None
    generation_point: Mapping[str, float] | None = None
    stored_coefficients: Sequence[str] | None = None
    tolerance: float | None = None
    background: bool = False
    tree: str | None = None
    weight_column: str | None = None
    normalization: str | None = None
    cross_section_pb: float | None = None
    k_factor: float | None = None
    objects: Mapping[str, str] = field(default_factory=dict)
    features: Mapping[str, str] | Sequence[str] = field(default_factory=dict)
    selection: str | None = None
    smearing: Mapping[str, float] = field(default_factory=dict)
    theory: Sequence[str] = ()

    def __post_init__(self) -> None:
        def require(name: str, holds: bool, expected: str) -> None:
            if getattr(self, name) is not None and not holds:
                raise InputError(f"{name} must be {expected}; got {getattr(self, name)!r}")

        require(
            "order",
            self.order in range(1, 9) and hasattr(self.order, "__index__"),
            "a whole number, 1 to 8",
        )
        for name in ("tolerance", "cross_section_pb", "k_factor"):
            value = getattr(self, name)
            require(name, is_number(value) and value > 0, "a positive number")
        for name in ("tree", "weight_column", "selection"):
            require(name, isinstance(getattr(self, name), str), "text")
        for name in ("card", "param_card"):
            require(name, isinstance(getattr(self, name), str | os.PathLike), "a path")
        for name in ("coefficients", "stored_coefficients"):
            value = getattr(self, name)
            distinct = is_text_list(value) and len(set(value)) == len(value) > 0
            require(name, distinct, "a list of distinct names")
        for name in ("generation_point", "smearing"):
            value = getattr(self, name)
            numbers = isinstance(value, Mapping) and all(map(is_number, value.values()))
            require(name, numbers, "a table of names and numbers")
        require("background", isinstance(self.background, bool), "true or false")
        require("objects", is_text_table(self.objects), "a table of names and expressions")
        require(
            "features",
            is_text_table(self.features) or is_text_list(self.features),
            "a table of names and expressions, or a list of expressions",
        )
        require("normalization", self.normalization in NORMALIZATIONS, f"one of {NORMALIZATIONS}")
        known = is_text_list(self.theory) and set(self.theory) <= set(THEORY_CHOICES)
        require("theory", known, f"a list from {THEORY_CHOICES}")

    @property
    def named_features(self) -> dict[str, str]:
        """The features by name. An entry of a list is its own name."""
        if isinstance(self.features, Mapping):
            return dict(self.features)
        return {text: text for text in self.features}


def is_number(value: object) -> bool:
    """Whether this is a finite number, and no boolean."""
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def is_text_list(value: object) -> bool:
    """Whether this is a list or tuple of strings."""
    return isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)


def is_text_table(value: object) -> bool:
    """Whether this maps strings to strings."""
    return isinstance(value, Mapping) and is_text_list([*value, *value.values()])
