"""Unweighted pp events from a 2→2 surrogate: integration, unweighting and LHE files."""

from treelevel.generate.cuts import Cuts
from treelevel.generate.generator import EventGenerator, generate_events
from treelevel.generate.summary import CrossSection, Generation

__all__ = ["CrossSection", "Cuts", "EventGenerator", "Generation", "generate_events"]
