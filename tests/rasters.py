"""Small rasters and zones for tests, in metres from the lower left corner of grid G."""

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from affine import Affine

UTM = "EPSG:32631"
WEST, SOUTH = 500_000, 5_600_000
G = [[1, 2], [3, 4]]


def write_raster(
    path, values, *, pixel=10, west=0, top=None, crs=UTM, dtype=None, names=None, **more
):
    """Write (band, row, column) or (row, column) values. `more` is the profile, or metadata."""
    values = np.asarray(values, dtype)
    values = values.astype("int16") if values.dtype == np.int64 else values
    values = values[None] if values.ndim == 2 else values
    count, height, width = values.shape
    top = height * pixel if top is None else top
    scale, offset, tags, mask = (more.pop(key, None) for key in ("scale", "offset", "tags", "mask"))
    profile = {
        "driver": "GTiff",
        "transform": Affine(pixel, 0, WEST + west, 0, -pixel, SOUTH + top),
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(
        path,
        "w",
        count=count,
        height=height,
        width=width,
        dtype=values.dtype,
        crs=crs,
        **profile | more,
    ) as file:
        file.write(values)
        if names:
            file.descriptions = names
        if scale:
            file.scales, file.offsets = [scale] * count, [offset or 0] * count
        if tags:
            file.update_tags(**tags)
        if mask is not None:
            file.write_mask(np.array(mask, bool))
    return path


def zones_of(*shapes):
    """Zones from shapes or (west, south, east, north) boxes."""
    shapes = [shapely.box(*shape) if isinstance(shape, tuple) else shape for shape in shapes]
    return gpd.GeoDataFrame(geometry=gpd.GeoSeries(shapes, crs=UTM).translate(WEST, SOUTH))
