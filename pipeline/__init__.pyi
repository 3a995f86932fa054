# The public names. lazy_loader reads this file at run time, and type checkers read it instead of __init__.py.
from .belief.assignment import Assignment as Assignment
from .belief.combining import compose as compose
from .belief.combining import dempster as dempster
from .belief.combining import join as join
from .belief.combining import project as project
from .belief.sequence import GeneratingSequence as GeneratingSequence
from .errors import InputError as InputError
from .errors import PipelineError as PipelineError
from .errors import RunFailed as RunFailed
from .errors import TooLarge as TooLarge
from .errors import Undefined as Undefined
from .evaluation.decorator import study as study
from .execution.execute import run as run
from .graphs.dag import Dag as Dag
from .io.models.converters import from_networkx as from_networkx
from .io.models.converters import from_pgmpy as from_pgmpy
from .io.models.converters import from_pyagrum as from_pyagrum
from .io.models.converters import to_networkx as to_networkx
from .io.models.converters import to_pgmpy as to_pgmpy
from .io.models.converters import to_pyagrum as to_pyagrum
from .io.models.files import read_model as read_model
from .io.models.files import write_model as write_model
from .io.tabular.reading import read_data as read_data
from .io.xarray_conversion import to_xarray as to_xarray
from .probability.network import Network as Network
from .prover.decide import decide_formula as decide_formula
from .results.experiment import open_results as open_results
from .stats.fitting import fit as fit
from .stats.sampling import sample as sample
from .stats.testing import test as test
from .utils.limits import limit as limit
from .variables.frame import Frame as Frame
from .variables.statement import Statement as Statement
from .viz.drawing import draw as draw

__version__: str
