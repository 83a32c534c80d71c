"""The two-loop gg → HH grid and its Born as a BLHA virtual, against facts that neither holds."""

from ctypes import byref, c_double, c_int

import numpy as np
import pytest

import treelevel as tl


@pytest.fixture(scope="module")
def grid(reference_data):
    born, virtual = (
        np.loadtxt(reference_data / "two-loop" / f"{n}.grid") for n in ("Born", "Virt_full_noas")
    )
    return born, virtual


@pytest.fixture(scope="module")
def answer(grid, build, momenta):
    """OLP_EvalSubProcess2 as a function of √s, cos θ, α_s and μ_R."""
    born, virtual = grid
    settings = {"method": "trees", "n_jobs": 1}
    models = {
        "born": tl.Surrogate(process="gghh-born", **settings).fit(born[:, :2], born[:, 2]),
        "virtual": tl.Surrogate(process="gghh-virtual", **settings).fit(
            virtual[::4, :2], virtual[::4, 2], sigma=virtual[::4, 3]
        ),
    }
    dll = build(models, "hh").dll
    label = c_int(dll.ol_register_process(b"21 21 -> 25 25", 11))

    def call(sqrt_s, cos_theta, alpha_s, mu):
        p, rval = (c_double * 20)(*momenta(sqrt_s, cos_theta, 125, 125).ravel()), (c_double * 4)()
        dll.ol_setparameter_double(b"alphas", c_double(alpha_s))
        dll.OLP_EvalSubProcess2(byref(label), p, byref(c_double(mu)), rval, byref(c_double()))
        return list(rval)

    return call


def test_the_born_is_openloops_at_fixed_alpha_s(answer, reference_data):
    """The grid's Born holds a running α_s, 0.09 to 0.11, which must be gone."""
    table = np.loadtxt(reference_data / "amplitudes" / "gghh.csv.gz", delimiter=",", skiprows=1)
    table = table[(table[:, 0] > 300) & (table[:, 0] < 1200) & (abs(table[:, 1]) < 0.9)][:300]
    born = np.array([answer(*x, 0.118, 100.0)[3] for x in table[:, :2]])
    table_gmu = np.pi / 132.5 / (np.sqrt(2) * 80.379**2 * (1 - (80.379 / 91.1876) ** 2))
    np.testing.assert_allclose(born, table[:, 2] * (1.1663787e-5 / table_gmu) ** 2, rtol=1e-3)


def test_the_finite_part_is_the_grid_at_its_own_scale(answer, grid):
    beta, cos_theta, value, error = grid[1][1::20].T
    sqrt_s = 250 / np.sqrt(1 - beta**2)
    finite = np.array(
        [answer(e, -c, 0.1, e / 2)[2] for e, c in zip(sqrt_s, cos_theta, strict=True)]
    )
    assert np.nanmedian(abs(finite / (0.1**3 / (2 * np.pi)) - value) / error) < 1.2
    assert np.isfinite(finite).mean() > 0.98
