"""An installed OpenLoops, through its C interface."""

from treelevel.amplitudes.openloops.amplitude import OpenLoops

__all__ = ["OpenLoops"]
