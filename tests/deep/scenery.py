"""Simulated series, patterned parcels and farmland for the networks to learn."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
import xarray as xr
from rasterio.features import rasterize

from tests.rasters import write_raster, zones_of

PATTERNS = ("rows", "orchard", "mottled")


def crop_series(count, seed=0, cloud=0.3):
    """Series of three crops that peak at different times, with gaps; and a table of the crops."""
    random = np.random.default_rng(seed)
    crop = np.arange(count) % 3
    peak = 3 + 2.5 * crop + random.normal(0, 0.4, count)
    green = np.exp(-((np.arange(12) - peak[:, None]) ** 2) / 6)
    values = np.stack([green, 3000 - 2000 * green], 2) * random.normal(1, 0.05, (count, 12, 2))
    values[random.random((count, 12)) < cloud] = np.nan
    ids = pd.Index([f"p{k:04}" for k in range(count)], name="zone")
    times = pd.date_range("2023-03-01", periods=12, freq="20D")
    series = xr.DataArray(values, {"zone": ids, "time": times, "band": ["NDVI", "red"]})
    return series, pd.DataFrame({"crop": np.array(["barley", "maize", "soy"])[crop]}, ids)


def patterned_parcels(path, across, seed=0, side=40):
    """Parcels of rows, orchards and mottle at any angle, with like histograms."""
    random = np.random.default_rng(seed)
    image, boxes = np.zeros((across * side, across * side), np.float32), []
    kinds = random.permutation(np.arange(across**2) % len(PATTERNS))
    y, x = np.mgrid[:side, :side]
    for number, kind in enumerate(kinds):
        angle, spacing = random.uniform(0, np.pi), random.uniform(5, 9)
        u = (x * np.cos(angle) + y * np.sin(angle)) * 2 * np.pi / spacing + random.uniform(0, 7)
        v = (y * np.cos(angle) - x * np.sin(angle)) * 2 * np.pi / spacing
        waves = random.uniform(0, np.pi, 12)[:, None, None]
        mottle = np.sin(u * np.cos(waves) + v * np.sin(waves) + 50 * waves).sum(0) / 3
        relief = (np.sin(u), np.sin(u) + np.sin(v), mottle)[kind] + random.normal(0, 0.3, x.shape)
        even = relief.argsort(axis=None).argsort().reshape(x.shape) / x.size - 0.5
        row, col = side * np.array(divmod(number, across))
        brightness = random.uniform(90, 160) + random.uniform(30, 70) * even
        image[row : row + side, col : col + side] = brightness
        top, (inset, other) = len(image) - row, random.integers(0, side // 6, 2)
        boxes.append((col + inset, top - side + other, col + side - other, top - inset))
    write_raster(path, image, pixel=1, names=["grey"])
    return zones_of(*boxes).assign(pattern=np.array(PATTERNS)[kinds])


def farmland(path, seed=0, side=256, pixel=5, count=70, **profile):
    """An image of fields that touch, among speckled woods; and the fields' outlines."""
    random = np.random.default_rng(seed)
    frame = shapely.box(0, 0, side, side)
    seeds = shapely.MultiPoint(random.uniform(0, side, (count, 2)))
    cells = shapely.get_parts(shapely.voronoi_polygons(seeds, extend_to=frame)) & frame
    wooded = random.random(count) < 0.25
    owner = rasterize(zip(cells, range(count), strict=True), (side, side))[::-1]
    colours = np.where(wooded, [[40], [70], [40]], random.uniform(80, 220, (3, count)))
    image = colours[:, owner] + random.normal(size=(3, side, side)) * np.where(wooded, 12, 3)[owner]
    names = ["red", "green", "blue"]
    write_raster(path, image.clip(1, 255), pixel=pixel, dtype="uint8", names=names, **profile)
    fields = gpd.GeoSeries(cells[~wooded]).scale(pixel, pixel, origin=(0, 0))
    return zones_of(*fields.translate(profile.get("west", 0)))
