import geopandas as gpd
import numpy as np
import pytest
import shapely

from zonewise.extract import shape, shrink

X, Y = 500_000, 6_500_000


def parcels(*shapes):
    placed = gpd.GeoSeries(shapes, index=list("abcdef")[: len(shapes)], crs=32633).translate(X, Y)
    return gpd.GeoDataFrame(geometry=placed).assign(crop="rye")


@pytest.mark.parametrize("crs", [32633, 4326, 3857])
def test_shape_is_measured_on_the_ground(crs):
    strip = shapely.affinity.rotate(shapely.box(0, 0, 400, 100), 30)
    notched = shapely.box(0, 0, 200, 200) - shapely.box(100, 100, 200, 200)
    table = shape(parcels(strip, notched, shapely.Point(0, 0), None).to_crs(crs))
    expected = [[4, 1000, np.pi * 0.16, 1, 0.75, 1], [3, 800, np.pi * 3 / 16, 0.75, 0, 3 / 3.5]]
    np.testing.assert_allclose(table.loc[["a", "b"]], expected, rtol=1e-3, atol=1e-3)
    assert table.loc[["c", "d"]].isna().all(axis=None)


def test_shrinking_sheds_the_edge_and_loses_no_parcel():
    shapes = [shapely.box(0, 0, 100, 100), shapely.box(0, 0, 15, 100), shapely.box(0, 0, 0.5, 9)]
    zones = parcels(*shapes, shapely.Point(0, 0), None).to_crs(4326)
    before = zones.copy()
    inner = shrink(zones, 10)
    assert zones.equals(before) and inner.crs == zones.crs and (inner["crop"] == "rye").all()
    np.testing.assert_allclose(inner.to_crs(32633).area, [6400, 450, 4.5, 0, np.nan], rtol=2e-3)
