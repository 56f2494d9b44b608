"""Shapes and their properties, in the form that costs least to send."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import ee
import numpy as np
import shapely
from numpy.typing import NDArray

from zonewise.core.geometry import Shapes

#: A request may hold 10 MiB. The rest is left for the graph around the shapes.
MOST_BYTES = 8_000_000
#: Seven decimals of a degree are a centimetre.
_DECIMALS = 7
# Points, lines and polygons: how to gather parts, and the constructor on the server.
_KINDS = (
    (shapely.multipoints, "MultiPoint"),
    (shapely.multilinestrings, "MultiLineString"),
    (shapely.multipolygons, "MultiPolygon"),
)


class _Literal(ee.List):
    """JSON sent as it is. The client would otherwise hash and visit every number in it."""

    def encode_cloud_value(self, encoder: Any = None) -> dict[str, Any]:
        return {"constantValue": self._list}


def outline_bytes(shapes: Shapes) -> NDArray[np.int64]:
    """The most bytes that each shape takes in a request."""
    return 32 * shapely.get_num_coordinates(shapes).astype(np.int64) + 32


def features(shapes: Shapes, properties: Sequence[Mapping[str, Any]]) -> ee.FeatureCollection:
    """A collection of shapes in longitude and latitude, with straight edges."""
    dimensions = shapely.get_dimensions(shapes)
    groups = []
    for dimension in np.unique(dimensions):
        members = np.flatnonzero(dimensions == dimension).tolist()
        outlines = _coordinates(shapes[members], dimension)
        rows = [[outline, properties[at]] for outline, at in zip(outlines, members, strict=True)]
        groups.append(_built_on_server(rows, _KINDS[dimension][1]))
    return groups[0] if len(groups) == 1 else ee.FeatureCollection(groups).flatten()


def _built_on_server(rows: list, kind: str) -> ee.FeatureCollection:
    planar = {} if kind == "MultiPoint" else {"geodesic": False}

    def feature(row: Any) -> ee.Feature:
        outline, properties = ee.List(ee.List(row).get(0)), ee.Dictionary(ee.List(row).get(1))
        return ee.Feature(getattr(ee.Geometry, kind)(outline, "EPSG:4326", **planar), properties)

    return ee.FeatureCollection(_Literal(rows).map(feature))


def _coordinates(shapes: Shapes, dimension: int) -> list:
    """Nested lists, as in GeoJSON's multi-part types. Parts of a lower dimension are dropped."""
    pieces, owners = shapely.get_parts(shapes, return_index=True)
    parts, piece_of = shapely.get_parts(pieces, return_index=True)
    kept = shapely.get_dimensions(parts) == dimension
    gathered = _KINDS[dimension][0](parts[kept], indices=owners[piece_of][kept])
    _, xy, levels = shapely.to_ragged_array(gathered, include_z=False)
    nested = xy.round(_DECIMALS).tolist()
    for offsets in levels:
        nested = [nested[start:stop] for start, stop in pairwise(offsets.tolist())]
    return nested


def rectangle(bounds: Sequence[float]) -> ee.Geometry:
    """West, south, east and north in degrees, widened by a hair so that a point has an area."""
    wide = np.add(bounds, [-1e-5, -1e-5, 1e-5, 1e-5]).round(_DECIMALS)
    corners = wide.clip([-180, -90, -180, -90], [180, 90, 180, 90]).tolist()
    return ee.Geometry.Rectangle(corners, "EPSG:4326", False)
