import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from zonewise.extract import neighbour_means


@pytest.mark.parametrize(("k", "reach"), [(1, 1e9), (30, 900), (500, 2500)])
def test_means_equal_a_search_of_all_pairs(k, reach):
    rng = np.random.default_rng(k)
    xy, years = rng.uniform(0, 8000, (300, 2)), rng.integers(2020, 2023, 300)
    xy[5] = np.nan
    table = pd.DataFrame(rng.normal(size=(300, 3))).mask(rng.random((300, 3)) < 0.2)
    apart = cdist(xy, xy)
    apart[(years[:, None] != years) | np.eye(300, dtype=bool)] = np.inf
    expected = [
        table.iloc[[j for j in row.argsort()[:k] if row[j] < reach]].mean() for row in apart
    ]
    found = neighbour_means(xy, table.assign(name="x"), k=k, max_distance_m=reach, years=years)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_zone_is_never_its_own_neighbour_even_among_many_at_one_spot():
    found = neighbour_means(np.zeros((20, 2)), pd.DataFrame(np.eye(20)), k=3).to_numpy()
    assert not found.diagonal().any()
    np.testing.assert_allclose(found.sum(axis=1), 1)


def test_features_follow_the_zones_index_and_distances_are_metres():
    zones = gpd.GeoSeries.from_xy([10, 10.01, 11], [60] * 3, index=list("abc"), crs=4326)
    table = pd.DataFrame({"v": [3, 2, 1]}, index=list("cba"))
    found = neighbour_means(zones, table, max_distance_m=600)
    np.testing.assert_array_equal(found.loc[list("abc"), "v"], [2, 1, np.nan])
