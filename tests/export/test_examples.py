"""The pretrained gg → ZZ model in generators' hands, against exact amplitudes."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import treelevel as tl
from treelevel.amplitudes.openloops import OpenLoops
from treelevel.errors import InputError

EXAMPLES = Path(__file__).parents[2] / "examples" / "generator"


@pytest.fixture(scope="module")
def library(tmp_path_factory, need_program):
    folder = tmp_path_factory.mktemp("ggzz")
    tl.export_c(tl.load("ggzz"), folder, name="ggzz")
    subprocess.run([need_program("make"), "-s", "all", "openloops"], cwd=folder, check=True)
    shutil.copy(EXAMPLES / "order.lh", folder)
    return folder


@pytest.fixture
def openloops():
    if "OPENLOOPS_PATH" not in os.environ:
        pytest.skip("OPENLOOPS_PATH names no OpenLoops with the libraries ppvv2 and ppzz")
    return Path(os.environ["OPENLOOPS_PATH"])


def run(folder, compiler, *arguments, env=()):
    subprocess.run([compiler, "-Wall", "-Werror", "-I.", *arguments, "-lm"], cwd=folder, check=True)
    # OpenLoops needs a large stack.
    command = ["sh", "-c", 'ulimit -s "$(ulimit -H -s)" && ./a.out']
    return subprocess.check_output(command, cwd=folder, text=True, env=os.environ | dict(env))


def points(output):
    return np.array(
        [line.split()[1:] for line in output.splitlines() if line[:5] == "point"], float
    )


def linking(openloops):
    return f"-L{openloops}/lib", f"-Wl,-rpath,{openloops}/lib", "-lopenloops"


def test_c_client_against_the_exact_amplitude(library):
    flags = "-fsanitize=address,undefined", "-fno-sanitize-recover"
    table = points(run(library, "cc", *flags, EXAMPLES / "client.c", *library.glob("*.c")))
    exact = tl.amplitudes.ggzz()(table[:, :2]) * (table[:, 2] / 0.118) ** 2
    errors = np.abs(table[:, 3] / exact - 1)
    assert len(table) == 200
    assert errors.max() < 1e-6
    np.testing.assert_array_equal(table[:, 3:5], table[:, 5:])
    assert np.mean(errors < table[:, 4]) > 0.9
    assert table[:, 4].max() < 1e-6, "Herwig drops points above this accuracy"


def test_c_client_linked_against_openloops_and_against_us(library, openloops):
    ours = points(run(library, "cc", EXAMPLES / "client.c", "libggzz.a"))
    env = {"OpenLoopsPath": str(openloops)}
    theirs = points(run(library, "cc", EXAMPLES / "client.c", *linking(openloops), env=env))
    np.testing.assert_allclose(ours[:, [3, 5]], theirs[:, [3, 5]], rtol=1e-6)


def test_openloops_as_the_fallback(library, openloops):
    objects = "ggzz.o", "ggzz_provider.o", *linking(openloops)
    env = {"OpenLoopsPath": str(openloops)}
    output = run(library, "cc", EXAMPLES / "fallback.c", *objects, env=env)
    table = points(output)
    np.testing.assert_allclose(table[:, 2], tl.amplitudes.ggzz(pt_min=0.1)(table[:, :2]), rtol=1e-4)
    assert "1 to the fallback, 0 refused" in output


def test_fortran_example(library, need_program):
    sources = "ggzz_mod.f90", EXAMPLES / "born.f90", "libggzz.a"
    value = float(run(library, need_program("gfortran"), "-std=f2008", *sources).split()[-1])
    assert value == pytest.approx(tl.amplitudes.ggzz()([[500, 0.6]])[0], rel=1e-6)


def test_our_openloops_adapter_drives_the_library(library):
    X = np.random.default_rng(0).uniform([190, -0.99], [3000, 0.99], (100, 2))
    adapter = OpenLoops(library, "21 21 -> 23 23", parameters={"alpha_s": 0.1})
    np.testing.assert_allclose(adapter(X), tl.load("ggzz").predict(X) * (0.1 / 0.118) ** 2, 1e-11)
    with pytest.raises(InputError, match="21 21 -> 23 23"):
        OpenLoops(library, "21 21 -> 23 23", parameters={"mass(6)": 170.0})


def test_poles_and_scale_dependence_against_openloops(tmp_path, openloops):
    """u ū → ZZ is learned at μ = m_Z, and asked for at other scales and couplings."""
    exact = OpenLoops(openloops, "2 -2 -> 23 23", virtual=True, sqrt_s_max=330, pt_min=30)
    tl.export_c(tl.Surrogate.from_amplitude(exact, max_calls=600, n_jobs=1), tmp_path, name="uuzz")
    source = Path(__file__).parent / "clients" / "virtual.c"
    ours = points(run(tmp_path, "cc", source, *tmp_path.glob("*.c")))
    env = {"OpenLoopsPath": str(openloops)}
    theirs = points(run(tmp_path, "cc", source, *linking(openloops), env=env))
    assert ours.shape == (6, 4)
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)
