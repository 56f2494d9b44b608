"""A small simulated farm, for tests of the pipeline that are not about accuracy."""

import geopandas as gpd
import numpy as np
import shapely

from tests.rasters import SOUTH, UTM, WEST, write_raster

SIDE, FIELD_PX = 12, 4
PEAKS = {"wheat": 4.5, "maize": 7.5, "beet": 8.7}
PROJECT = """\
recipe = "crops"
simulated = true

[zones]
path = "parcels.gpkg"
id = "parcel_id"
label = "crop"

[season]
start = 2020-03-01
end = 2020-10-31

[model]
effort = "quick"
trees = 30
baselines = false

[sources.optical]
dataset = "sentinel-2"
files = "s2/*.tif"
"""


def parcels():
    row, col = np.divmod(np.arange(SIDE * SIDE), SIDE)
    size = FIELD_PX * 10
    west, north = WEST + col * size, SOUTH + (SIDE - row) * size
    boxes = shapely.box(west + 2, north - size + 2, west + size - 2, north - 2)
    ids = [f"{9001 + number:05}" for number in range(len(boxes))]
    return gpd.GeoDataFrame({"parcel_id": ids}, geometry=boxes, crs=UTM)


def write_year(folder, year, months=range(3, 11), *, shares=None, cloud=0.1, delay=0.0, scale=1.0):
    """Write one year's scenes, and return each parcel's true crop."""
    rng = np.random.default_rng(year)
    crops = rng.choice(list(PEAKS), SIDE * SIDE, p=shares)
    peak = np.array([PEAKS[crop] for crop in crops]) + rng.normal(0, 0.15, len(crops)) + delay
    for month in months:
        rng = np.random.default_rng([year, month])
        green = np.exp(-(((month - peak) / 1.3) ** 2)).reshape(SIDE, SIDE)
        scl = np.where(rng.random((SIDE, SIDE)) < cloud, 9, 4)
        bands = np.stack([1500 - 1100 * green, 2000 + 2500 * green]) * scale
        bands = np.kron([*np.where(scl == 9, 7000, bands), scl], np.ones((FIELD_PX, FIELD_PX)))
        bands[:2] += rng.normal(0, 60, bands[:2].shape)
        path = folder / "s2" / f"S2_{year}-{month:02}-15.tif"
        write_raster(path, bands, dtype="uint16", names=["B04", "B08", "SCL"], compress="deflate")
    return crops


def write_farm(folder, extra="", **year):
    """A project in `folder` with half its parcels labelled; returns its path and the true crops."""
    crops = write_year(folder, 2020, **year)
    labels = np.where(np.arange(len(crops)) % 2, None, crops)
    parcels().assign(crop=labels).to_file(folder / "parcels.gpkg")
    (folder / "project.toml").write_text(PROJECT + extra, encoding="utf-8")
    return folder / "project.toml", crops


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")
