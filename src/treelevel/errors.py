"""The exceptions and warnings of treelevel."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class InputError(ValueError):
    """Input that cannot be used. The message names the file, the place and the cause.

    `row` is the index of the offending row of an array, where there is one. `Table.locate` turns
    it into the line of the file that the array came from.
    """

    def __init__(self, cause: str, row: int | None = None) -> None:
        super().__init__(cause)
        self.cause, self.row = cause, row

    def __str__(self) -> str:
        return self.cause if self.row is None else f"row {self.row} (from 0): {self.cause}"


class DomainError(InputError):
    """A point outside the region in which a model or an amplitude is valid."""


class ModelFileError(InputError):
    """A model file that is damaged, of another kind, or from a newer release."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed. The message gives the install command."""


class TreelevelWarning(UserWarning):
    """Something about a result that its user should know."""


@contextmanager
def within(place: str) -> Iterator[None]:
    """Put `place` before the message of any `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}{error}") from error


def abridged(names: Sequence[str], most: int = 6) -> str:
    """For a message: the first names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
