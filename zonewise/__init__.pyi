from . import deep as deep
from . import extract as extract
from . import gee as gee
from . import models as models
from . import report as report
from . import timeseries as timeseries
from .core.errors import InputError as InputError
from .core.errors import ZonewiseError as ZonewiseError
from .core.errors import ZonewiseWarning as ZonewiseWarning
from .core.zones import read_zones as read_zones
from .pipeline.checking import check as check
from .pipeline.export import export as export
from .pipeline.extracting import features as features
from .pipeline.fitting import fit as fit
from .pipeline.fitting import predict as predict
from .pipeline.outline import predict_outlines as predict_outlines
from .pipeline.outline import train_outlines as train_outlines
from .pipeline.remapping import HeldBackError as HeldBackError
from .pipeline.remapping import remap as remap
from .pipeline.result import Result as Result
from .pipeline.running import run as run
from .pipeline.schedules import write_schedule as write_schedule
from .pipeline.starting import init as init
from .pipeline.starting import write_demo as write_demo

__version__: str
