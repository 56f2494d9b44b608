import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from scipy import ndimage

from tests.extract.simple_rasters import blobs, inside, on_pixels, placed
from zonewise.core.errors import InputError
from zonewise.extract import landscape


def test_augusta_equals_fragstats(shared_data):
    folder = shared_data / "augusta-fragstats"
    with rasterio.open(folder / "nlcd.tif") as file:
        whole = gpd.GeoSeries([shapely.box(*file.bounds)], crs=file.crs)
    found = landscape(whole, folder / "nlcd.tif").loc[0]
    expected = pd.read_csv(folder / "fragstats_class.csv", index_col="class").rename(
        columns=str.lower
    )
    np.testing.assert_allclose(found, expected.loc[found.index, found.columns], atol=5.001e-5)
    assert len(found) == 15


def by_labelling(classes, code):
    """The metrics from SciPy's patches and shifted copies of the raster; 0 is outside."""
    padded = np.pad(classes, 1)
    beside = np.stack([np.roll(padded, way, axis) for way in (1, -1) for axis in (0, 1)])
    patches, count = ndimage.label(padded == code, np.ones((3, 3)))
    cells = np.bincount(patches.ravel())[1:]
    sides = np.bincount(patches.ravel(), (beside != code).sum(axis=0).ravel())[1:]
    side = np.floor(np.sqrt(cells))
    least = 4 * side + np.select([cells == side**2, cells <= side * (side + 1)], [0, 2], 4)
    edges = np.delete(np.bincount(beside[:, padded == code].ravel(), minlength=9), [0, code])
    shares, total = edges[edges > 0] / edges.sum(), (classes > 0).sum()
    kinds = len(np.unique(classes[classes > 0]))
    return {
        "pland": 100 * cells.sum() / total,
        "np": count,
        "lpi": 100 * cells.max() / total,
        "area_mn": cells.mean() / 100,
        "shape_mn": (sides / least).mean(),
        "ed": edges.sum() * 10 / (total / 100),
        "iji": -100 * (shares * np.log(shares)).sum() / np.log(kinds - 1) if kinds > 2 else np.nan,
    }


@pytest.mark.parametrize("seed", range(3))
def test_irregular_zones_equal_plain_labelling(seed):
    rng = np.random.default_rng(seed)
    classes = ndimage.median_filter(rng.integers(0, 7, (70, 70)), 1 + seed)
    raster, zones = placed(np.where(classes, classes, np.nan)), blobs(rng, 10, 70)
    found = landscape(zones, raster)
    for (zone, code), row in found.iterrows():
        own = classes * inside(zones.geometry[zone], raster)
        expected = by_labelling(own, code) if code in own else {"np": 0, "area_mn": np.nan}
        assert row[list(expected)].to_dict() == pytest.approx(expected, nan_ok=True)


def test_pixels_in_degrees_are_measured_on_the_ground():
    raster = placed([[1, 1], [2, 2]], 0.001, 4326, (10, 60.001))
    zone = gpd.GeoSeries([shapely.box(10, 59.999, 10.002, 60.001)], crs=4326)
    row = landscape(zone, raster).loc[0, 1]
    assert (row["te"], row["ca"]) == pytest.approx((2 * 55.8, 2 * 55.8 * 111.41 / 1e4), rel=1e-3)


def test_a_continuous_raster_is_refused():
    with pytest.raises(InputError, match=r"values such as 0\.5"):
        landscape(on_pixels([shapely.box(0, 0, 2, 2)]), placed([[1, 0.5], [1, 1]]))
