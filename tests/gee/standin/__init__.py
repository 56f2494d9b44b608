"""A strict stand-in for Earth Engine on 127.0.0.1, for the real client to talk to.

It evaluates each request's graph with NumPy over scenes that a test adds, refuses whatever it
does not know, and enforces the service's limits, which a test can lower. It encodes our reading
of Earth Engine's documents, mistakes included.
"""

from tests.gee.standin.catalog import Raster, Scene, scenes_from_files
from tests.gee.standin.server import StandIn
from tests.gee.standin.wiring import PROJECT

__all__ = ["PROJECT", "Raster", "Scene", "StandIn", "scenes_from_files"]
