"""Fixtures for all tests. With TREELEVEL_NO_SKIP=1, whatever would be skipped fails instead."""

import importlib
import os
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from treelevel.cli import main

# Tests run side by side, and OpenMP threads that spin would starve each other.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def _unavailable(reason):
    (pytest.fail if os.environ.get("TREELEVEL_NO_SKIP") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def reference_data():
    """The folder of reference data, which is not part of the repository."""
    folder = os.environ.get("TREELEVEL_REFERENCE_DATA")
    if not folder or not Path(folder).is_dir():
        _unavailable("TREELEVEL_REFERENCE_DATA names no folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def need():
    """need("xgboost") imports an optional module."""

    def load(module):
        try:
            return importlib.import_module(module)
        except ModuleNotFoundError:
            return _unavailable(f"{module} is not installed")

    return load


@pytest.fixture(scope="session")
def need_program():
    """need_program("gfortran") gives the path of an optional program."""
    return lambda name: shutil.which(name) or _unavailable(f"{name} is not installed")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run_cli(capsys):
    """Run the command in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run
