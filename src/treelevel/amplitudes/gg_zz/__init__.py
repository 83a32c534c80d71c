"""gg → ZZ at one loop, from the Feynman rules.

`diagrams` writes the amplitude with `traces`, `tensor` and `scalar`, in plain arithmetic. That is
recorded once as a `Program`, which `precision` runs through `interpreter` with 16 or 32 digits.
"""

from treelevel.amplitudes.gg_zz.amplitude import ggzz

__all__ = ["ggzz"]
