import runpy
from pathlib import Path

import numpy as np

EXAMPLE = Path(__file__).parents[2] / "examples" / "pythia_user_process.py"


def test_pythia_finds_the_same_cross_section_with_the_surrogate(hadronic, ggzz_generator):
    sigma, error = runpy.run_path(EXAMPLE)["cross_section"](15_000)
    ours = ggzz_generator.cross_section()
    assert abs(sigma - ours.value) < 3 * np.hypot(error, ours.error) < 0.02 * ours.value
