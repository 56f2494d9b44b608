from . import extract as extract
from . import gee as gee
from . import models as models
from . import report as report
from . import timeseries as timeseries
from .core.errors import InputError as InputError
from .core.errors import ZonewiseError as ZonewiseError
from .core.errors import ZonewiseWarning as ZonewiseWarning
from .core.zones import read_zones as read_zones

__version__: str
