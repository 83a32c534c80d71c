from .base import Amplitude as Amplitude
from .catalogue import load_process as load_process
from .function import FunctionAmplitude as FunctionAmplitude
from .gg_zz import ggzz as ggzz
from .phase_space import PhaseSpace as PhaseSpace
from .process import Process as Process
from .resonance import breit_wigner as breit_wigner
