"""Optional dependencies."""

import importlib
from types import ModuleType

from treelevel.errors import MissingExtraError


def require(module: str, *, extra: str) -> ModuleType:
    """Import `module`, or say how to install the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this needs {module}, from the extra '{extra}'. "
            f'In the treelevel checkout, run: pip install ".[{extra}]"'
        ) from error
