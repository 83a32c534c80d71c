import numpy as np
import pytest

from treelevel.generate import generate_events
from treelevel.generate.lhe import _fill


def test_numbers_are_written_as_printf_writes_them():
    rng = np.random.default_rng(0)
    edges = [0.0, 1.0, -1e-5, 1e22, 9.99999999996, 9.99999999994e-7, np.nextafter(1000, 0), 91.1876]
    numbers = np.append(rng.normal(size=5000) * 10 ** rng.uniform(-90, 90, 5000), edges)
    text = np.zeros((len(numbers), 17), np.uint8)
    _fill(text, np.array([0]), numbers[:, None])
    assert [row.tobytes().decode() for row in text] == [f"{x:+.10e}" for x in numbers]


def shower(pythia8, path):
    """The weights of the events that Pythia completes, and its cross section in pb."""
    pythia = pythia8.Pythia("", False)
    settings = ["Print:quiet = on", "Beams:frameType = 4", f"Beams:LHEF = {path}"]
    for line in [*settings, "PartonLevel:MPI = off"]:
        assert pythia.readString(line)
    assert pythia.init()
    weights = []
    while pythia.next():
        assert pythia.event.size() > 50
        weights.append(pythia.infoPython().weight())
    return np.array(weights), 1e9 * pythia.infoPython().sigmaGen()


def test_pythia_showers_gg_to_zz(ggzz_generator, need, tmp_path):
    run = ggzz_generator.write(tmp_path / "zz.lhe", 100)
    weights, sigma = shower(need("pythia8mc"), tmp_path / "zz.lhe")
    assert len(weights) == 100
    assert sigma == pytest.approx(run.cross_section.value, rel=1e-6)


@pytest.mark.parametrize("particles", [(2, 21, 2, 25), (21, 21, 21, 25), (1, -1, 21, 25)])
def test_pythia_showers_coloured_final_states_with_signed_weights(toy, need, tmp_path, particles):
    amplitude = toy(lambda s, c: c, particles[:2], particles[2:], masses=(0.0, 125.0), pt_min=30.0)
    run = generate_events(amplitude, tmp_path / "a.lhe", 40, precision=0.01)
    weights, _ = shower(need("pythia8mc"), tmp_path / "a.lhe")
    assert len(weights) == 40
    assert (weights < 0).sum() == run.n_negative > 0
