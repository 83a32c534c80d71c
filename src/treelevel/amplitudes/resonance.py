"""s-channel propagators, to be kept out of what a surrogate learns."""

from typing import Any

from treelevel.amplitudes.chart import Columns

PIECE_NAMES = ("continuum", "signal", "real", "imaginary")


def breit_wigner(s: Any, mass: float, width: float) -> Any:
    """|P|² for the propagator P = 1/(s − m² + i m Γ)."""
    return 1 / ((s - mass**2) ** 2 + (mass * width) ** 2)


def combine_pieces(s: Any, mass: float, width: float, pieces: Columns) -> Any:
    """Σ|B + P·H|² from the smooth sums Σ|B|², Σ|H|², Re ΣHB* and Im ΣHB*."""
    continuum, signal, real, imaginary = pieces
    interference = 2 * ((s - mass**2) * real + mass * width * imaginary)
    return continuum + breit_wigner(s, mass, width) * (signal + interference)
