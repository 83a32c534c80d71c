"""Exact amplitudes, built in or your own, and the 2→2 processes that they describe."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
