"""What a generator may set, in OpenLoops' spelling, and the value that a process requires."""

import math

from treelevel.amplitudes.process import Process

_LIGHT_QUARKS = {1: "d", 2: "u", 3: "s", 4: "c", 5: "b"}
_HEAVY = {6: "t", 23: "z", 24: "w", 25: "h"}
_LEPTONS = {11: "e", 13: "mu", 15: "tau"}

# Unless a process says otherwise: the Standard Model with massless light quarks and no widths,
# complete and in the conventions of the Binoth Les Houches Accord.
_ASSUMED = {
    **{f"{kind}({pdg})": 0.0 for kind in ("mass", "yuk") for pdg in _LIGHT_QUARKS},
    **{f"width({pdg})": 0.0 for pdg in _LIGHT_QUARKS | _HEAVY},
    **{f"yukw({pdg})": 0.0 for pdg in (5, 6)},
    **dict.fromkeys(("lambda_hhh", "lambda_hww", "lambda_hzz", "kappa_t"), 1.0),
    **dict.fromkeys(("ct_on", "r2_on", "fermion_loops", "nonfermion_loops", "out_symmetry"), 1.0),
    **dict.fromkeys(("model", "ckmorder", "polenorm", "leading_colour"), 0.0),
    "add_associated_ew": 0.0,
    "nc": 3.0,
    "nf": 6.0,
}

# The flavours in the running of α_s matter only to a virtual correction.
RUNNING_FLAVOURS = "nq_nondecoupled"

# These have no value to assume: a model that does not record one refuses any.
ESSENTIAL = (*(f"mass({pdg})" for pdg in _HEAVY), "yuk(6)", "alpha", "gmu")

ALIASES = {
    **dict.fromkeys(("alphas", "alpha_qcd"), "alpha_s"),
    **dict.fromkeys(("renscale", "mu_r"), "mu"),
    **dict.fromkeys(("alpha_qed", "alpha_qed_mz", "alpha_qed_0"), "alpha"),
    **dict.fromkeys(("gf", "g_f"), "gmu"),
    **{f"coupling_{force}_t": f"coupling_{force}_0" for force in ("qcd", "ew")},
    **{f"coupling_{force}_l": f"coupling_{force}_1" for force in ("qcd", "ew")},
    "minnf_alphasrun": RUNNING_FLAVOURS,
    "yt": "yuk(6)",
    "yb": "yuk(5)",
    **{f"m{_HEAVY.get(pdg, 'b')}": f"mass({pdg})" for pdg in (5, *_HEAVY)},
    **{
        f"{name}_{kind}": f"{kind}({pdg})"
        for pdg, name in (_LIGHT_QUARKS | _HEAVY | _LEPTONS).items()
        for kind in ("mass", "width", "yuk")
    },
}

# Numerical and bookkeeping switches, and properties of leptons. A final * stands for any ending.
IRRELEVANT = (
    *(f"{kind}({pdg})" for kind in ("mass", "width", "yuk") for pdg in range(11, 17)),
    *("install_path", "openloops*", "allowed*", "tmp_dir", "preset", "check_collection"),
    *("verbose", "splash", "nosplash", "no_splash", "write_*", "parameters_*", "do_not_stop"),
    *("redlib*", "stability_*", "deviation_mode", "scaling_mode", "hp_*", "psp_tolerance"),
    *("cll_*", "cuttools_*", "olo_*", "dd_*", "ti_*", "use_coli_cache", "me_cache", "polecheck"),
    *("ew_scheme", "ew_renorm_scheme", "use_cms", "complex_mass_scheme", "flavour_mapping"),
    RUNNING_FLAVOURS,
)


def canonical(key: str) -> str:
    key = "".join(key.split()).lower()
    return ALIASES.get(key, key)


def trained_parameters(process: Process) -> dict[str, float]:
    """The parameters that a process records, and those that follow from them."""
    masses = zip(process.final, process.phase_space.masses, strict=True)
    known = {
        **_ASSUMED,
        **{f"mass({abs(pdg)})": mass for pdg, mass in masses},
        **{canonical(key): float(value) for key, value in process.parameters.items()},
    }
    for pdg in (*_LIGHT_QUARKS, 6):
        if f"mass({pdg})" in known and f"yuk({pdg})" not in map(canonical, process.parameters):
            known[f"yuk({pdg})"] = known[f"mass({pdg})"] * (known["kappa_t"] if pdg == 6 else 1)
    m_w, m_z = known.get("mass(24)", 0.0), known.get("mass(23)", 0.0)
    if 0 < m_w < m_z:
        alpha_over_gmu = math.sqrt(2) * m_w**2 * (1 - (m_w / m_z) ** 2) / math.pi
        if "alpha" in known:
            known.setdefault("gmu", known["alpha"] / alpha_over_gmu)
        elif "gmu" in known:
            known["alpha"] = known["gmu"] * alpha_over_gmu
    return known
