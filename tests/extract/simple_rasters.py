"""Arrays placed on the Earth, and irregular zones over them, for the tests of features."""

import geopandas as gpd
import numpy as np
import rasterio.features
import rioxarray  # noqa: F401
import shapely
import xarray as xr
from affine import Affine

X, Y, UTM = 500_000, 5_000_000, 32633


def placed(values, pixel=10.0, crs=UTM, corner=(X, Y)):
    """A raster whose upper left corner is `corner`."""
    values = np.asarray(values, float)
    coords = {
        "y": corner[1] - (np.arange(values.shape[0]) + 0.5) * pixel,
        "x": corner[0] + (np.arange(values.shape[1]) + 0.5) * pixel,
    }
    raster = xr.DataArray(values, coords, ("y", "x")).rio.write_crs(crs)
    return raster.rio.write_transform(Affine(pixel, 0, corner[0], 0, -pixel, corner[1]))


def on_pixels(shapes, pixel=10.0):
    """Zones from shapes drawn in columns and rows."""
    series = gpd.GeoSeries(shapes, crs=UTM).affine_transform([pixel, 0, 0, -pixel, X, Y])
    return gpd.GeoDataFrame(geometry=series)


def blobs(rng, count, size, pixel=10.0):
    """Overlapping zones with holes and several parts, some reaching past the raster."""
    shapes = []
    for _ in range(count):
        centres = rng.uniform(0, size, 2) + rng.normal(0, size / 10, (4, 2))
        discs = shapely.buffer(shapely.points(centres), rng.uniform(2, size / 5, 4), quad_segs=2)
        shapes.append(shapely.union_all(discs[:3]) - discs[3].centroid.buffer(3))
    return on_pixels(shapes, pixel)


def inside(shape, raster):
    """GDAL's mask of the pixels whose centres are in the shape."""
    return rasterio.features.geometry_mask(
        [shape], raster.shape, raster.rio.transform(), invert=True
    )
