"""Let Pythia 8 generate gg → ZZ itself, with a surrogate as the matrix element.

Needs the extra `hadronic`. Run as: python examples/pythia_user_process.py [EVENTS]
"""

import math
import sys

import pythia8mc as pythia8

import treelevel as tl

SETTINGS = """
    Beams:eCM = 13000
    PDF:pSet = LHAGrid1:NNPDF31_lo_as_0118_0000.dat
    SigmaProcess:factorScale2 = 5
    SigmaProcess:factorFixScale = 8315.178
    SigmaProcess:renormScale2 = 5
    SigmaProcess:renormFixScale = 8315.178
    SigmaProcess:alphaSvalue = 0.118
    PhaseSpace:mHatMax = 3000
    PhaseSpace:pTHatMin = 1.001
    PhaseSpace:useBreitWigners = off
    PartonLevel:all = off
    Print:quiet = on
"""


class GluonsToZZ(pythia8.Sigma2Process):
    """Pythia samples the phase space and folds in parton densities; this gives dσ/dt."""

    def __init__(self, model: tl.Surrogate) -> None:
        super().__init__()
        self.model = model

    def sigmaHat(self) -> float:
        # For equal masses, t − u = ŝ β cos θ.
        beta = math.sqrt(1 - 4 * self.s3 / self.sH)
        point = [math.sqrt(self.sH), (self.tH - self.uH) / (self.sH * beta)]
        coupling = self.alpS / self.model.process_.alpha_s
        return self.model.predict([point])[0] * coupling**2 / (16 * math.pi * self.sH**2)

    def setIdColAcol(self) -> None:
        self.setId(21, 21, 23, 23)
        self.setColAcol(1, 2, 2, 1, 0, 0, 0, 0)

    def name(self) -> str:
        return "g g -> Z0 Z0 (treelevel)"

    def code(self) -> int:
        return 10001

    def inFlux(self) -> str:
        return "gg"

    def id3Mass(self) -> int:
        return 23

    def id4Mass(self) -> int:
        return 23


def cross_section(n_events: int) -> tuple[float, float]:
    """Pythia's cross section and its error, in pb."""
    pythia, process = pythia8.Pythia("", False), GluonsToZZ(tl.load("ggzz"))
    for line in SETTINGS.strip().splitlines():
        pythia.readString(line)
    pythia.setSigmaPtr(process)
    if not pythia.init():
        raise SystemExit("Pythia could not start")
    for _ in range(n_events):
        pythia.next()
    info = pythia.infoPython()
    return 1e9 * info.sigmaGen(), 1e9 * info.sigmaErr()


if __name__ == "__main__":
    sigma, error = cross_section(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000)
    print(f"{sigma:.4f} +- {error:.4f} pb")
