import numpy as np
import pandas as pd
import vector

from treelevel.amplitudes import zh
from treelevel.polynomial import as_term, monomials_at


def momenta(table):
    return [
        table[[f"{p}_{c}" for c in ("E", "px", "py", "pz")]].to_numpy()
        for p in ("q", "lp", "lm", "h")
    ]


def random_points(n=200):
    rng = np.random.default_rng(0)
    return zh.Kinematics(
        rng.uniform(220, 3000, n), *rng.uniform(-1, 1, (2, n)), rng.uniform(-np.pi, np.pi, n)
    )


def test_all_ten_terms_match_madgraph(reference_data):
    table = pd.read_csv(reference_data / "eft" / "zh_points.csv")
    columns = {as_term(name.replace("SM", "")): name for name in table.columns[-10:]}
    expected = table[[columns[term] for term in zh.TERMS]]
    np.testing.assert_allclose(
        zh.squared_amplitude(table.quark_pdg, *momenta(table)), expected, rtol=1e-8
    )


def test_the_squared_amplitude_is_the_same_in_any_frame(reference_data):
    table = pd.read_csv(reference_data / "eft" / "zh_points.csv")
    moved = []
    for p in momenta(table):
        v = (
            vector.array(dict(zip(("t", "x", "y", "z"), p.T, strict=True)))
            .rotateX(2.0)
            .boostY(beta=0.6)
        )
        moved.append(np.column_stack([v.t, v.x, v.y, v.z]))
    expected = zh.squared_amplitude(table.quark_pdg, *momenta(table))
    np.testing.assert_allclose(zh.squared_amplitude(table.quark_pdg, *moved), expected, rtol=1e-6)


def test_no_helicity_has_a_negative_square():
    terms = zh.helicity_terms(random_points())
    for theta in np.random.default_rng(1).normal(size=(20, 3)):
        monomials = monomials_at(zh.TERMS, dict(zip(zh.COEFFICIENTS, theta, strict=True)))
        assert (np.tensordot(monomials, terms, 1) >= -1e-12 * abs(terms).max(axis=0)).all()


def test_a_reflection_flips_only_the_terms_linear_in_the_cp_odd_coefficient_up_to_the_z_width():
    points = random_points()
    mirrored = zh.Kinematics(points.sqrt_s, points.cos_theta, points.cos_theta_hat, -points.phi_hat)
    terms, reflected = (zh.helicity_terms(p).sum(axis=(1, 2, 3, 4)) for p in (points, mirrored))
    signs = np.array([(-1) ** term.count("cHWtil") for term in zh.TERMS])
    difference = abs(reflected * signs[:, None] - terms).sum(axis=1)
    assert (difference < 5e-3 * abs(terms).sum(axis=1)).all()
