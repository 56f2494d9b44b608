"""The crops demo's simulated scenes, served by the stand-in."""

import numpy as np
import pandas as pd
from affine import Affine

from tests.gee.standin import Raster, Scene, scenes_from_files
from tests.gee.world import S1, S2, SCORES
from zonewise.core.datasets import ERA5_LAND


def serve_farm(stand_in, folder):
    """Add the scenes and the weather of the demo in `folder`."""

    def day(path):
        return pd.Timestamp(path.stem[3:])

    optical = scenes_from_files((folder / "sentinel-2").glob("*.tif"), day)
    stand_in.add(S2, optical)
    stand_in.add(SCORES, list(map(_cloud_score, optical)))
    radar = {
        "instrumentMode": "IW",
        "transmitterReceiverPolarisation": ["VV", "VH"],
        "orbitProperties_pass": "ASCENDING",
    }
    stand_in.add(S1, scenes_from_files((folder / "sentinel-1").glob("*.tif"), day, **radar))
    weather = pd.read_csv(folder / "weather.csv", index_col="date")
    stand_in.add(ERA5_LAND.assets[0].id, [_weather(*row) for row in weather.iterrows()])


def _cloud_score(scene):
    classes = scene.bands["SCL"]
    clear = np.isin(classes.values, (4, 5, 6)).astype("float32")
    return Scene(
        {"cs_cdf": Raster(clear, classes.crs, classes.transform)}, scene.date, {}, scene.index
    )


def _weather(day, row):
    """The same weather all over the world."""
    low, high = row["tmin_c"] + 273.15, row["tmax_c"] + 273.15
    values = ((low + high) / 2, low, high, row["radiation_mj"] * 1e6, 0)
    world = "EPSG:4326", Affine(10, 0, -180, 0, -10, 90)
    bands = zip(ERA5_LAND.bands, values, strict=True)
    return Scene({b.name: Raster(np.full((18, 36), v, "float32"), *world) for b, v in bands}, day)
