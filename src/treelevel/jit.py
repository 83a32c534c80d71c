"""The one way in which kernels are compiled."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numba
from numba.core import entrypoints


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile with Numba: cached on disk, free of the GIL, and with IEEE division by zero.

    Kernels run in thread pools rather than under `parallel=True`, which does not survive a fork.
    """
    if function is None:
        return functools.partial(kernel, **options)
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    # Numba raises if neither the package nor the user's cache folder is writable.
    with contextlib.suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


def skip_extensions() -> None:
    """Keep Numba from importing every installed package that extends it, such as awkward.

    That takes longer than a small prediction. Only for commands that run no code of the user's.
    """
    entrypoints._already_initialized = True
