from . import amplitudes as amplitudes
from .amplitudes.process import Process as Process
from .eft.bit import BoostedInformationTree as BoostedInformationTree
from .eft.slides import MultiBoostedInformationTree as MultiBoostedInformationTree
from .eft.zh_model import ZHModel as ZHModel
from .errors import DomainError as DomainError
from .errors import InputError as InputError
from .errors import MissingExtraError as MissingExtraError
from .errors import ModelFileError as ModelFileError
from .errors import TreelevelWarning as TreelevelWarning
from .events.analysis import read_analysis as read_analysis
from .events.reading import read_events as read_events
from .events.sample import Analysis as Analysis
from .events.sample import Sample as Sample
from .events.sample import Systematic as Systematic
from .events.weights import PolynomialWeights as PolynomialWeights
from .export import export_c as export_c
from .generate import generate_events as generate_events
from .loading import load as load
from .model import Domain as Domain
from .surrogate.estimator import Surrogate as Surrogate
from .tables import read_table as read_table

__version__: str
from .pdf import load_pdf as load_pdf
