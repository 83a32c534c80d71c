"""Progress of long work, on standard error."""

import sys

from tqdm import tqdm

_QUIET_SECONDS = 2.0
_LOG_INTERVAL_SECONDS = 15.0


def progress(description: str, total: float | None = None, unit: str = "it") -> tqdm:
    """A bar to use in a `with` block and advance with `update(n)`.

    Short work stays silent, a log file gets few updates, and TQDM_DISABLE=1 turns it off.
    """
    interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(
        desc=description,
        total=total,
        unit=f" {unit}",
        unit_scale=total is None or total >= 10_000,
        delay=_QUIET_SECONDS,
        mininterval=0.2 if interactive else _LOG_INTERVAL_SECONDS,
        maxinterval=2 * _LOG_INTERVAL_SECONDS,
        leave=not interactive,
    )
