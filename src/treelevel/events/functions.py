"""The functions that an expression may call.

A value is a number, an array of (events,) or (events, slots), or `Objects`. True and false are
1 and 0. NaN marks what is missing, and the empty slots of a collection.
"""

from collections.abc import Callable
from functools import reduce
from itertools import permutations
from typing import Any

import numpy as np

from treelevel.errors import InputError
from treelevel.events import objects
from treelevel.events.objects import KINEMATICS, Objects

Value = np.ndarray | Objects


def aligned(*values: Value) -> list[np.ndarray]:
    """The values' arrays, with per-event ones spread over the slots of any collection."""
    arrays = [value.p4 if isinstance(value, Objects) else value for value in values]
    ranks = [a.ndim - isinstance(v, Objects) for a, v in zip(arrays, values, strict=True)]
    if 2 not in ranks:
        return arrays
    # Slot by slot, a lepton would silently be paired with the jet of the same rank.
    filled = [
        (v.present if isinstance(v, Objects) else ~np.isnan(v), isinstance(v, Objects))
        for v, rank in zip(values, ranks, strict=True)
        if rank == 2
    ]
    for (a, _), (b, is_collection) in permutations(filled, 2):
        if a.shape != b.shape or (is_collection and np.any(a & ~b)):
            raise InputError("two collections cannot be paired; pick single objects, as in jets[0]")
    return [a[..., None] if rank == 1 else a for a, rank in zip(arrays, ranks, strict=True)]


def numbers(*values: Value) -> list[np.ndarray]:
    """Aligned arrays of values that must not be four-vectors."""
    if any(isinstance(value, Objects) for value in values):
        raise InputError("expected a number, got a four-vector; take an attribute such as .pt")
    return aligned(*values)


def vectors(*values: Value) -> list[np.ndarray]:
    """Aligned components of values that must be four-vectors."""
    if not all(isinstance(value, Objects) for value in values):
        raise InputError("expected a four-vector, got a number")
    return list(np.broadcast_arrays(*aligned(*values)))


def collection(value: Value) -> Objects:
    """A value that must be a collection of four-vectors."""
    if not (isinstance(value, Objects) and value.is_collection):
        raise InputError("expected a collection of four-vectors, such as jets")
    return value


def holds(value: np.ndarray) -> np.ndarray:
    """Where a value is true. What is missing is not."""
    return (value != 0) & ~np.isnan(value)


def logical(operation: Callable[..., np.ndarray], *values: Value) -> np.ndarray:
    """A comparison or logical operation as 1 and 0, with NaN in empty slots."""
    arrays = numbers(*values)
    result = np.asarray(operation(*arrays), dtype=np.float64)
    for value, array in zip(values, arrays, strict=True):
        if _has_slots(value):
            result = np.where(np.isnan(array), np.nan, result)
    return result


def _has_slots(value: Value) -> bool:
    return not isinstance(value, Objects) and value.ndim == 2


def _slots(value: Value) -> np.ndarray:
    (array,) = numbers(value)
    if array.ndim != 2:
        raise InputError("expected one value per object of a collection, such as jets.pt")
    return array


def _elementwise(function: np.ufunc) -> Callable[..., Value]:
    def apply(*values: Value) -> Value:
        # A ufunc would take one argument too many as the array to overwrite.
        if len(values) != function.nin:
            raise InputError(f"expected {function.nin} argument(s), got {len(values)}")
        return function(*numbers(*values))

    return apply


def _extremum(over_slots: np.ufunc, pairwise: np.ufunc) -> Callable[..., Value]:
    def apply(first: Value, *others: Value) -> Value:
        if others:
            return reduce(pairwise, numbers(first, *others))
        return over_slots.reduce(_slots(first), axis=1)

    return apply


def _sum(value: Value) -> Value:
    if isinstance(value, Objects):
        return collection(value).total()
    return np.nansum(_slots(value), axis=1)


def _count(value: Value) -> Value:
    found = collection(value).present if isinstance(value, Objects) else holds(_slots(value))
    return found.sum(axis=1, dtype=np.float64)


def _where(condition: Value, yes: Value, no: Value) -> Value:
    if isinstance(yes, Objects) or isinstance(no, Objects):
        vectors(yes, no)
        test, first, second = aligned(*numbers(condition), yes, no)
        return Objects(np.where(holds(test), first, second))
    test, first, second = numbers(condition, yes, no)
    chosen = np.where(holds(test), first, second)
    return np.where(np.isnan(test), np.nan, chosen) if _has_slots(condition) else chosen


def _sort(items: Value, key: Value) -> Value:
    aligned(collection(items), key)
    return collection(items).arranged(collection(items).present, _slots(key))


def _join(first: Value, *others: Value) -> Value:
    parts = [value for value in (first, *others) if isinstance(value, Objects)]
    if len(parts) <= len(others):
        raise InputError("expected four-vectors or collections, got a number")
    return objects.join(parts)


def _delta_phi(a: Value, b: Value) -> np.ndarray:
    p, q = vectors(a, b)
    return np.arctan2(p[1] * q[0] - p[0] * q[1], p[0] * q[0] + p[1] * q[1])


def _delta_eta(a: Value, b: Value) -> np.ndarray:
    p, q = vectors(a, b)
    return KINEMATICS["eta"](p) - KINEMATICS["eta"](q)


def _delta_r(a: Value, b: Value) -> np.ndarray:
    return np.hypot(_delta_eta(a, b), _delta_phi(a, b))


def min_delta_r(a: Value, others: Value) -> np.ndarray:
    """The distance to the nearest object of a collection; 99 if that is empty."""
    slots = range(collection(others).p4.shape[2])
    distances = (_delta_r(a, collection(others).slots(slot)) for slot in slots)
    return reduce(np.fmin, distances, 99.0 + 0 * vectors(a)[0][3])


def _dot(a: Value, b: Value) -> Value:
    p, q = vectors(a, b)
    return p[3] * q[3] - objects.dot3(p, q)


def _cos_angle(a: Value, b: Value) -> Value:
    return objects.dot3(*map(objects.unit, vectors(a, b)))


def _triple(a: Value, b: Value, c: Value) -> Value:
    p, q, r = map(objects.unit, vectors(a, b, c))
    return objects.dot3(p, objects.cross(q, r))


def _transverse_mass(a: Value, b: Value) -> Value:
    p, q = vectors(a, b)
    product = KINEMATICS["pt"](p) * KINEMATICS["pt"](q)
    return np.sqrt(2 * product * (1 - np.cos(_delta_phi(a, b))))


def _p4(pt: Value, eta: Value, phi: Value, mass: Value) -> Value:
    components = np.broadcast_arrays(*numbers(pt, eta, phi, mass))
    if not components[0].ndim:
        raise InputError("a four-vector needs at least one component that varies by event")
    return Objects(objects.from_pt_eta_phi(*components))


_UFUNCS = (
    "abs sqrt exp log log10 sign sin cos tan sinh cosh tanh arcsin arccos arctan arctan2 hypot"
)

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _elementwise(getattr(np, name)) for name in _UFUNCS.split()},
    "min": _extremum(np.fmin, np.minimum),
    "max": _extremum(np.fmax, np.maximum),
    "sum": _sum,
    "count": _count,
    "any": lambda tests: holds(_slots(tests)).any(axis=1).astype(np.float64),
    "all": lambda tests: (_slots(tests) != 0).all(axis=1).astype(np.float64),
    "where": _where,
    "sort": _sort,
    "join": _join,
    "p4": _p4,
    "deltaphi": _delta_phi,
    "deltaeta": _delta_eta,
    "deltaR": _delta_r,
    "min_deltaR": min_delta_r,
    "dot": _dot,
    "cos_angle": _cos_angle,
    "triple": _triple,
    "transverse_mass": _transverse_mass,
    "boostCM_of": lambda a, frame: Objects(objects.rest_frame(*vectors(a, frame))),
    "beam_frame": lambda a, system: Objects(objects.beam_frame(*vectors(a, system))),
    "helicity_frame": lambda a, b, c: Objects(objects.helicity_frame(*vectors(a, b, c))),
}
