"""What every format of event file provides: its weights' meaning, and its events in chunks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from treelevel.errors import InputError
from treelevel.events.detector import Collections
from treelevel.events.functions import Value
from treelevel.events.layouts import Layout
from treelevel.events.options import ReadOptions


class Span(NamedTuple):
    """The events from `start` up to `stop`, counted from 0."""

    start: int
    stop: int


PROBE = Span(0, 400)


@dataclass(frozen=True)
class Content:
    """Consecutive events, as far as expressions see them.

    Attributes:
        collections: gives `leptons`, `jets`... for a smearing; empty in a flat table.
        generator_level: whether those are made of particles, and so can be smeared.
        columns: the names that `stored` knows, for messages.
        stored: the file's own column or group of branches of that name, or None.
        plain_columns: gives the columns that serve as features where there are no collections.
    """

    n_events: int
    collections: Callable[[Mapping[str, float]], Collections]
    generator_level: bool
    columns: Sequence[str] = ()
    stored: Callable[[str], Value | None] = lambda _: None
    plain_columns: Callable[[], list[str]] = list


@dataclass(frozen=True)
class StoredWeights:
    """The weights of consecutive events, before normalisation.

    Attributes:
        nominal: (n,) the weights of the events as generated.
        eft: (n, columns) as the source's layout describes them.
        unit: (n,) if `eft` is stored as a multiple of it; the nominal weight is then 1 there.
        variations: scale, PDF and other weights, divided by the nominal one.
        tally: what else the normalisation needs summed over the file.
    """

    nominal: np.ndarray
    eft: np.ndarray
    unit: np.ndarray | None = None
    variations: dict[str, np.ndarray] = field(default_factory=dict)
    tally: float = 0.0

    @property
    def nominal_as_stored(self) -> np.ndarray:
        """The nominal weights in the units of `eft`."""
        return self.nominal if self.unit is None else np.ones(len(self.nominal))


@dataclass(frozen=True)
class Chunk:
    """Consecutive events from number `first` (from 0) on. Each part is read when asked for."""

    first: int
    content: Content
    weights: Callable[[], StoredWeights]
    event_ids: Callable[[np.ndarray], np.ndarray]  # from the features, if nothing else will do


@dataclass(frozen=True)
class Totals:
    """Sums over all events of a file, before any selection."""

    events: int = 0
    nominal: float = 0.0
    nominal_squared: float = 0.0
    sm: float = 0.0
    sm_squared: float = 0.0
    tally: float = 0.0

    def __add__(self, other: Totals) -> Totals:
        return Totals(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )


@dataclass(frozen=True)
class Normalization:
    """How one file's weights become a cross section.

    Attributes:
        to_pb: the factor that makes them sum to it.
        generated: the number of events generated, which is the file's share among several.
        skimmed: the sum of weights before the file was skimmed, over the sum that is left.
        may_be_part: whether it could instead be one part of a table, with a part of the sum.
    """

    to_pb: float
    generated: float
    skimmed: float = 1.0
    may_be_part: bool = False
    notes: Sequence[str] = ()


class Source(ABC):
    """One file, table or array of events. It holds no open file, so it can travel to a worker.

    Paths are kept absolute, because a worker has its own working folder.

    Attributes:
        name: for messages.
        size: roughly its bytes on disk.
        process: what the file says about its beams and process, for comparison with others.
    """

    name: str
    size: int
    process: dict[str, str]

    @abstractmethod
    def read_layout(self, options: ReadOptions) -> Layout:
        """Work out what the weights mean. This comes before any chunk's weights are read."""

    @abstractmethod
    def spans(self) -> list[Span]:
        """Ranges of events that can be read independently."""

    @abstractmethod
    def chunks(self, span: Span) -> Generator[Chunk]:
        """The events of a span, a bounded number at a time. Of `PROBE`, only the first is used."""

    @abstractmethod
    def normalization(self, totals: Totals) -> Normalization:
        """The file's own convention for its cross section."""


@contextmanager
def located(name: str) -> Iterator[None]:
    """Begin the message of any `InputError` with a file's name."""
    try:
        yield
    except InputError as error:
        if not error.cause.startswith(name):
            joint = ", " if error.cause.startswith("event ") else ": "
            error.cause = f"{name}{joint}{error.cause}"
            error.args = (error.cause,)
        raise


def relative(weights: np.ndarray, nominal: np.ndarray) -> np.ndarray:
    """(n, k) weights as factors on the nominal one, (k, n); 1 where that is zero."""
    factors = np.ones(weights.shape[::-1], np.float32)
    return np.divide(weights.T, nominal, out=factors, where=nominal != 0, casting="same_kind")
