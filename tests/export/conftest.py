"""Export, compile and load libraries."""

import ctypes
import subprocess

import numpy as np
import pytest

from treelevel.export import export_c

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]


def pointer(array):
    return array.ctypes.data_as(ctypes.c_void_p)


class Built:
    """An exported library, compiled with every warning as an error."""

    def __init__(self, model, folder, compiler, name, flags, **options):
        self.folder, self.name = folder, name
        self.exported = export_c(model, folder, name=name, **options)
        self.sources = [path for path in self.exported.files if path.suffix == ".c"]
        self.path = folder / f"lib{name}.so"
        command = [compiler, *STRICT, *flags, "-fPIC", "-shared", *self.sources]
        subprocess.run([*command, "-lm", "-o", self.path], check=True)
        self.dll = ctypes.CDLL(str(self.path))

    def function(self, suffix):
        return getattr(self.dll, f"{self.name}_{suffix}")

    def predict(self, X, n_outputs):
        """The values, and the number of points outside."""
        X = np.ascontiguousarray(X, float)
        out = np.empty((len(X), n_outputs))
        return out, self.function("eval_batch")(ctypes.c_size_t(len(X)), pointer(X), pointer(out))


@pytest.fixture(scope="session")
def build(tmp_path_factory, need_program):
    def run(model, name="model", flags=("-O1",), **options):
        folder = tmp_path_factory.mktemp(name)
        return Built(model, folder, need_program("cc"), name, flags, **options)

    return run


@pytest.fixture(scope="session")
def momenta():
    """(4, 5) momenta at (√s, cos θ), turned and boosted at random if `rng` is given."""

    def make(sqrt_s, cos_theta, m3, m4, rng=None):
        e3 = (sqrt_s**2 + m3**2 - m4**2) / (2 * sqrt_s)
        p3 = np.sqrt(e3**2 - m3**2) * np.array([np.sqrt(1 - cos_theta**2), 0, cos_theta])
        half = sqrt_s / 2
        p = np.array([[half, 0, 0, half], [half, 0, 0, -half], [e3, *p3], [sqrt_s - e3, *-p3]])
        if rng:
            turned = p[:, 1:] @ np.linalg.qr(rng.normal(size=(3, 3)))[0]
            u = rng.normal(size=3)
            gamma, along = np.sqrt(1 + u @ u), turned @ u
            boosted = turned + np.outer(along / (1 + gamma) + p[:, 0], u)
            p = np.column_stack([gamma * p[:, 0] + along, boosted])
        return np.column_stack([p, [0, 0, m3, m4]])

    return make
