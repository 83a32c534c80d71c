from types import SimpleNamespace

import numpy as np
import pytest

import treelevel as tl
from treelevel.amplitudes import FunctionAmplitude, PhaseSpace, Process


@pytest.fixture
def hadronic(need, monkeypatch):
    """The extra, and the seed 0 wherever a test gives none."""
    for module in ("vegas", "pythia8mc"):
        need(module)
    monkeypatch.setattr("treelevel.generate.generator.randbits", lambda _: 0)


@pytest.fixture
def toy(hadronic):
    """toy(function, ...) is a made-up |M|²(√ŝ, cos θ) as an amplitude that runs in threads."""

    def make(function, initial=(21, 21), final=(25, 23), process=(), **space):
        space = PhaseSpace(**{"masses": (125.0, 90.0), "sqrt_s_max": 1000.0, **space})
        process = Process("toy", initial, final, space, **dict(process))
        amplitude = FunctionAmplitude(lambda X: function(*X.T), process, version="test")
        amplitude.thread_safe = True
        return amplitude

    return make


@pytest.fixture(scope="session")
def read_lhe(need):
    """Read a file with pylhe. `p` has the axes event, particle and (px, py, pz, E, m)."""
    pylhe = need("pylhe")

    def read(path):
        file = pylhe.LHEFile.fromfile(path)
        events = list(file.events)
        rows = np.array(
            [
                [(q.id, q.color1, q.color2, q.px, q.py, q.pz, q.e, q.m) for q in event.particles]
                for event in events
            ]
        )
        p = rows[..., 3:]
        return SimpleNamespace(
            init=file.init,
            events=events,
            weights=np.array([event.eventinfo.weight for event in events]),
            ids=rows[..., 0],
            colours=rows[..., 1:3],
            p=p,
            sqrt_s=2 * np.sqrt(p[:, 0, 3] * p[:, 1, 3]),
            pt=np.hypot(p[:, 2, 0], p[:, 2, 1]),
            y=np.arctanh(p[:, 2:, 2] / p[:, 2:, 3]),
        )

    return read


@pytest.fixture(scope="session")
def ggzz_generator(need):
    """gg → ZZ with the settings of the reference cross section."""
    need("vegas")
    from treelevel.generate import Cuts, EventGenerator

    return EventGenerator(
        tl.load("ggzz"), alpha_s=0.118, random_state=0, cuts=Cuts(sqrt_s_max=3000.0)
    )
