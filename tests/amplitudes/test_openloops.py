"""The adapter against a stand-in with OpenLoops' C interface, and against the real library."""

import os
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from treelevel.amplitudes import ggzz, load_process
from treelevel.amplitudes.openloops import OpenLoops
from treelevel.amplitudes.openloops.client import Connection
from treelevel.errors import InputError, TreelevelWarning
from treelevel.threads import thread_map

# Like OpenLoops, it prints to stdout, needs a large stack, and exits with status 0 on an error.
STAND_IN = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
static double alpha_s, top, mu;
static void stop(const char *why) { fprintf(stderr, "[OpenLoops] ERROR: %s\n", why); exit(0); }
void ol_setparameter_double(const char *key, double value) {
    if (!strcmp(key, "alpha_s")) alpha_s = value;
    if (!strcmp(key, "mass(6)")) top = value;
    if (!strcmp(key, "mu")) mu = value;
    if (!strcmp(key, "nonsense")) stop("unknown parameter 'nonsense'");
}
void ol_setparameter_int(const char *key, int value) { ol_setparameter_double(key, value); }
void ol_setparameter_string(const char *key, const char *value) {}
int ol_register_process(const char *channel, int type) {
    return strcmp(channel, type == 12 ? "21 21 -> 23 23" : "2 -2 -> 23 23") ? -1 : 1;
}
void ol_start(void) { puts("banner"); fflush(stdout); }
void ol_evaluate_tree(int id, const double *p, double *m2) { *m2 = p[11] * p[11]; }
void ol_evaluate_loop(int id, const double *p, double *born, double *loop, double *accuracy) {
    ol_evaluate_tree(id, p, born);
    loop[0] = -mu;
    *accuracy = -1;
}
void ol_evaluate_loop2(int id, const double *p, double *m2, double *accuracy) {
    volatile char stack[1 << 25];
    stack[0] = 0;
    if (p[0] == 555) for (;;) sleep(1);
    if (p[0] == 333) stop("bad point");
    *m2 = p[0] == 444 ? 0 : alpha_s * alpha_s * top * (p[10] - p[13]);
    *accuracy = 1e-9;
}
"""
GGZZ, UUZZ = "21 21 -> 23 23", "2 -2 -> 23 23"
X = np.array([[500.0, 0.3], [200.0, -0.9], [2500.0, 0.99]])
P = np.sqrt(X[:, 0] ** 2 / 4 - 91.1876**2)


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory, need_program):
    folder = tmp_path_factory.mktemp("open loops")
    (folder / "lib").mkdir()
    library = folder / "lib" / f"libopenloops.{'dylib' if sys.platform == 'darwin' else 'so'}"
    command = [need_program("cc"), "-shared", "-fPIC", "-x", "c", "-", "-o", library]
    subprocess.run(command, input=STAND_IN, text=True, check=True)
    return folder


@pytest.fixture(scope="module")
def real():
    if "OPENLOOPS_PATH" not in os.environ:
        pytest.skip("OPENLOOPS_PATH names no OpenLoops with the library ppvv2")
    return os.environ["OPENLOOPS_PATH"]


def test_momenta_parameters_and_accuracy_arrive(stand_in, capfd):
    amplitude = OpenLoops(stand_in, GGZZ, parameters={"Mass(6)": 170, "alpha_s": 0.1})
    values, accuracy = amplitude.evaluate(X)
    np.testing.assert_allclose(values, 0.01 * 170 * (X[:, 0] / 2 - P * X[:, 1]), rtol=1e-12)
    assert accuracy.tolist() == [1e-9] * 3
    assert amplitude.process.alpha_s_power == 2
    assert amplitude.process.phase_space.thresholds == (340,)
    assert str(stand_in) not in str(amplitude.identity)
    assert capfd.readouterr() == ("", "")


def test_tree_and_virtual(stand_in):
    pt2 = P**2 * (1 - X[:, 1] ** 2)
    np.testing.assert_allclose(OpenLoops(stand_in, UUZZ)(X), pt2)
    amplitude = OpenLoops(stand_in, UUZZ, virtual=True)
    values, accuracy = amplitude.evaluate(X)
    assert amplitude.output_names == ("born", "virtual")
    np.testing.assert_allclose(values, np.column_stack([pt2, [-91.1876] * 3]))
    assert not accuracy.any()
    running = replace(amplitude.process, quantities=["virtual"], virtual={"scale_over_sqrt_s": 0.5})
    np.testing.assert_allclose(OpenLoops(stand_in, UUZZ, running)(X), -X[:, 0] / 2)


def test_instances_threads_and_copies_do_not_share_state(stand_in):
    first, second = (OpenLoops(stand_in, GGZZ, parameters={"mass(6)": m}) for m in (100, 200))
    copy = pickle.loads(pickle.dumps(first))
    results = thread_map(lambda amplitude: amplitude(X), [first, second, copy] * 4, n_jobs=3)
    np.testing.assert_allclose(results, np.outer([1, 2, 1] * 4, first(X)), rtol=1e-15)


def test_a_point_that_stops_or_is_discarded_loses_no_other(stand_in):
    amplitude = OpenLoops(stand_in, GGZZ)
    with pytest.warns(TreelevelWarning, match=r"666.*bad point"):
        values = amplitude([X[0], [666, 0.1], [888, 0.1], X[1]])
    np.testing.assert_array_equal(values, [amplitude(X)[0], np.nan, np.nan, amplitude(X)[1]])


def test_a_library_that_hangs_ends_with_its_parent(stand_in):
    connection = Connection(stand_in, OpenLoops(stand_in, GGZZ).setup)
    connection.child.stdin.write(f"[{[555.0] * 20}, {{}}]\n".encode())
    connection.child.stdin.close()
    assert connection.child.wait(timeout=30) == 0


@pytest.mark.parametrize(
    ("channel", "keywords", "message"),
    [
        ("g g -> Z Z", {}, "PDG ids"),
        ("21 21 -> 23 23 21", {}, "2→2"),
        ("21 21 -> 6 -6", {}, "no installed process library"),
        ("5 -5 -> 23 23", {"parameters": {"mass(5)": 4.7}}, r"mass\(5\) is 4.7"),
        (GGZZ, {"options": {"nonsense": 1}}, "unknown parameter 'nonsense'"),
        (GGZZ, {"options": {"mt": 170}}, "cannot be an option"),
        (GGZZ, {"parameters": {"mt": 170}}, r"write mass\(6\)"),
        (GGZZ, {"parameters": {"mass(6)": "heavy"}}, "finite number"),
        (GGZZ, {"parameters": {"alpha": 0.007, "gmu": 1e-5}}, "both"),
        (GGZZ, {"process": "gghh"}, "its particles"),
        (GGZZ, {"process": "ggzz-offshell"}, "off shell"),
        (GGZZ, {"process": "ggzz", "virtual": True}, "its own parameters"),
        (GGZZ, {"process": replace(load_process("ggzz"), alpha_s_power=1)}, "the power 2"),
    ],
)
def test_bad_input_names_its_cause(stand_in, channel, keywords, message):
    with pytest.raises(InputError, match=message):
        OpenLoops(stand_in, channel, **keywords)


def test_a_folder_without_a_usable_library(tmp_path):
    with pytest.raises(InputError, match="no lib/libopenloops"):
        OpenLoops(tmp_path, GGZZ)
    (tmp_path / "lib").mkdir()
    for suffix in ("so", "dylib"):
        (tmp_path / "lib" / f"libopenloops.{suffix}").write_text("no library")
    with pytest.raises(InputError, match=r"lib/libopenloops\."):
        OpenLoops(tmp_path, GGZZ)


def test_the_real_library_agrees_with_the_built_in_amplitude(real):
    np.testing.assert_allclose(OpenLoops(real, GGZZ, "ggzz")(X), ggzz()(X), rtol=1e-8)
    # A top so light that the Z bosons can decay to it, and a broad Higgs boson within reach.
    theirs = {"mass(6)": 40, "mass(23)": 95, "mass(25)": 300, "width(25)": 20, "lambda_hzz": -2}
    ours = ggzz(m_t=40, m_z=95, m_h=300, higgs_width=20, kappa_t=-2)
    np.testing.assert_allclose(OpenLoops(real, GGZZ, parameters=theirs)(X), ours(X), rtol=1e-8)
