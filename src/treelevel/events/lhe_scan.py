"""The kernel that turns the text of LHE events into arrays (hep-ph/0609017, arXiv:1405.1067)."""

from enum import IntEnum

import numpy as np

from treelevel.jit import kernel

MAX_PARTICLES = 1000
EVENT_FIELDS = 6  # NUP IDPRUP XWGTUP SCALUP AQEDUP AQCDUP
PARTICLE_FIELDS = 13  # IDUP ISTUP MOTHUP(2) ICOLUP(2) PUP(5) VTIMUP SPINUP


class Stop(IntEnum):
    """Why a scan ended."""

    NEEDS_MORE = 0
    END_OF_EVENTS = 1
    BAD_EVENT_LINE = 2
    BAD_PARTICLE_LINE = 3
    EXTRA_PARTICLE = 4
    BAD_WEIGHT = 5
    UNKNOWN_WEIGHT = 6
    REPEATED_WEIGHT = 7
    MISSING_WEIGHT = 8
    UNCLOSED_EVENT = 9
    UNOPENED_EVENT = 10
    EVENT_GROUP = 11


# Nothing here allocates, and counting references to the text would take a third of the time.
_kernel = kernel(_nrt=False, forceinline=True)

_POWERS = np.array([float(f"1e{exponent}") for exponent in range(309)])
_SPACE, _NEWLINE, _OPEN, _CLOSE, _HASH = b" \n<>#"
_PLUS, _MINUS, _POINT, _ZERO, _NINE, _EQUALS = b"+-.09="
_QUOTE, _APOSTROPHE, _BANG, _D, _E, _I = b"\"'!dei"
_LOWER_CASE = 32
_MULTIPLIER, _MASK = 251, 2**55 - 1  # the product must not overflow 63 bits


def id_key(name: str) -> int:
    """The hash by which the kernel knows a tag's name or a weight's id."""
    key = 0
    for byte in name.encode("latin-1", "replace"):
        if byte > _SPACE:
            key = (key * _MULTIPLIER + byte) & _MASK
    return key


_EVENT, _END_EVENT, _GROUP = id_key("event"), id_key("/event"), id_key("eventgroup")
_WGT, _WEIGHTS, _END_FILE = id_key("wgt"), id_key("weights"), id_key("/LesHouchesEvents")


@_kernel
def _digits(text: np.ndarray, at: int, mantissa: int) -> tuple[int, int, int]:
    """The end of a run of digits, the mantissa with them appended, and how many did not fit."""
    dropped = 0
    # An unsigned index spares the test for a negative one.
    while np.uint8(text[np.uint64(at)] - _ZERO) < 10:
        if mantissa < 10**17:
            mantissa = mantissa * 10 + (text[np.uint64(at)] - _ZERO)
        else:
            dropped += 1
        at += 1
    return at, mantissa, dropped


@_kernel
def _number(text: np.ndarray, at: int) -> tuple[float, int]:
    """The number after any blanks on this line, and its end. NaN if there is none."""
    while text[at] <= _SPACE and text[at] != _NEWLINE:
        at += 1
    negative = text[at] == _MINUS
    if negative or text[at] == _PLUS:
        at += 1
    start = at
    at, mantissa, exponent = _digits(text, at, np.int64(0))
    digits = at - start
    if text[at] == _POINT:
        start = at + 1
        at, mantissa, dropped = _digits(text, start, mantissa)
        digits += at - start
        exponent -= at - start - dropped
    byte = text[at]
    lettered = byte | _LOWER_CASE == _E or byte | _LOWER_CASE == _D
    # Fortran leaves the letter out of three-digit exponents: 0.1-100.
    if lettered or byte in (_MINUS, _PLUS):
        at += lettered
        sign = -1 if text[at] == _MINUS else 1
        at += text[at] in (_MINUS, _PLUS)
        written, start = 0, at
        while _ZERO <= text[at] <= _NINE and written < 10_000:
            written = written * 10 + (text[at] - _ZERO)
            at += 1
        exponent += sign * written
        if at == start or not (lettered or at == start + 3):
            digits = 0
    if not digits or exponent > 280 or (text[at] > _SPACE and text[at] not in (_OPEN, _HASH)):
        return np.nan, at
    # Correctly rounded for up to 15 digits and |exponent| ≤ 22, since both factors are exact.
    if exponent >= 0:
        value = mantissa * _POWERS[exponent]
    else:
        value = mantissa / _POWERS[-exponent] if exponent > -309 else 0.0
    return (-value if negative else value), at


@_kernel
def _skip(text: np.ndarray, at: int, end: int) -> int:
    """The next byte that is neither blank nor in a comment, or `end`."""
    while at < end:
        if text[at] == _HASH:
            while text[at] != _NEWLINE:
                at += 1
        elif text[at] == _OPEN and text[at + 1] == _BANG and text[at + 2] == _MINUS:
            at += 6
            while at < end and not (text[at] == _CLOSE and text[at - 1] == text[at - 2] == _MINUS):
                at += 1
        elif text[at] > _SPACE:
            return at
        at += 1
    return end


@_kernel
def _line(text: np.ndarray, at: int, end: int, values: np.ndarray, row: int) -> int:
    """Fill a row from the line at `at` and return its end; or −1 if it holds something else."""
    if at >= end:
        return -1
    for column in range(values.shape[1]):
        values[row, column], at = _number(text, at)
        if np.isnan(values[row, column]):
            return -1
    while text[at] <= _SPACE and text[at] != _NEWLINE:
        at += 1
    return at if text[at] in (_NEWLINE, _OPEN, _HASH) else -1


@_kernel
def _tag(text: np.ndarray, at: int, end: int) -> tuple[int, int, int]:
    """The keys of the next tag's name and id, and the byte after it. Name 0: there is none."""
    at = _skip(text, at, end)
    while at < end and text[at] != _OPEN:
        at += 1
        if text[at] <= _SPACE or text[at] == _OPEN:
            at = _skip(text, at, end)
    if at >= end:
        return 0, 0, end
    at += 1
    name, key, quote, in_id = 0, 0, 0, False
    while text[at] > _SPACE and text[at] != _CLOSE and text[at] != _OPEN:
        name = (name * _MULTIPLIER + text[at]) & _MASK
        at += 1
    if not name:
        return -1, 0, at
    while at < end and text[at] != _OPEN and (quote or text[at] != _CLOSE):
        byte = text[at]
        if byte == quote:
            quote, in_id = 0, False
        elif not quote and byte in (_QUOTE, _APOSTROPHE):
            quote = byte
        elif in_id and byte > _SPACE and (quote or byte != _EQUALS):
            key = (key * _MULTIPLIER + byte) & _MASK
        elif not quote and byte == _D and text[at - 1] == _I and text[at - 2] <= _SPACE:
            in_id = True
        elif key and not quote:
            in_id = False
        at += 1
    if at >= end:
        return 0, 0, end
    return name, key, at + (text[at] == _CLOSE)


@_kernel
def _column(keys: np.ndarray, columns: np.ndarray, key: int) -> int:
    """The column of a weight, by bisection in the sorted keys; −1 for an unknown id."""
    low, high = 0, len(keys)
    while low < high:
        middle = (low + high) // 2
        if keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return columns[low] if low < len(keys) and keys[low] == key else -1


@_kernel
def scan(
    text: np.ndarray,
    end: int,
    keys: np.ndarray,
    columns: np.ndarray,
    positional: bool,
    events: np.ndarray,
    particles: np.ndarray,
    weights: np.ndarray,
) -> tuple[int, int, int, int, int]:
    """Read the whole events in `text[:end]`, which ends in a newline and is padded beyond it.

    A `<wgt>` whose id has the key `keys[i]` (sorted) goes to column `columns[i]` of `weights`;
    with `positional`, the list in `<weights>` fills the columns in turn. Returns the reason for
    stopping, the counts of events and particles, the bytes consumed, and the place of a fault.
    """
    # A literal 0 would have each helper compiled twice.
    n_events = n_particles = consumed = at = len(text[:0])
    while True:
        name, key, at = _tag(text, at, end)
        if name == 0:
            return Stop.NEEDS_MORE.value, n_events, n_particles, consumed, at
        if name == _END_FILE:
            return Stop.END_OF_EVENTS.value, n_events, n_particles, at, at
        if name == _GROUP:
            return Stop.EVENT_GROUP.value, n_events, n_particles, consumed, at
        if name in (_END_EVENT, _WGT):
            return Stop.UNOPENED_EVENT.value, n_events, n_particles, consumed, at
        if name != _EVENT:
            continue

        fault, count = 0, 0
        start = _skip(text, at, end)
        at = _line(text, start, end, events, n_events)
        if at < 0 or not 1 <= events[n_events, 0] <= MAX_PARTICLES:
            fault = Stop.BAD_EVENT_LINE.value
        else:
            count = int(events[n_events, 0])
        for row in range(n_particles, n_particles + count):
            start = _skip(text, at, end)
            at = _line(text, start, end, particles, row)
            if at < 0:
                fault = Stop.BAD_PARTICLE_LINE.value
                break
        if not fault:
            start = _skip(text, at, end)
            if _line(text, start, end, particles, n_particles + count) >= 0:
                fault = Stop.EXTRA_PARTICLE.value

        filled = 0
        for column in range(weights.shape[1]):
            weights[n_events, column] = np.nan
        while not fault:
            name, key, at = _tag(text, at, end)
            start = at
            if name in (0, _EVENT, _END_FILE):
                fault = Stop.UNCLOSED_EVENT.value
            elif name == _END_EVENT:
                if filled < weights.shape[1]:
                    fault = Stop.MISSING_WEIGHT.value
                break
            elif name == (_WEIGHTS if positional else _WGT):
                while not fault:
                    start = _skip(text, at, end)
                    if positional and text[start] == _OPEN:
                        break
                    value, at = _number(text, start)
                    if positional:
                        column = filled if filled < weights.shape[1] else -1
                    else:
                        column = _column(keys, columns, key)
                    if np.isnan(value):
                        fault = Stop.BAD_WEIGHT.value
                    elif column < 0:
                        fault = Stop.UNKNOWN_WEIGHT.value
                    elif not np.isnan(weights[n_events, column]):
                        fault = Stop.REPEATED_WEIGHT.value
                    else:
                        weights[n_events, column] = value
                        filled += 1
                    if not positional:
                        start = _skip(text, at, end)
                        if not fault and text[start] != _OPEN:
                            fault = Stop.BAD_WEIGHT.value
                        break
        if fault:
            reason = Stop.NEEDS_MORE.value if start >= end else fault
            return reason, n_events, n_particles, consumed, start
        n_events += 1
        n_particles += count
        consumed = at
