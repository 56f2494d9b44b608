import geopandas as gpd
import numpy as np
import pytest
import shapely

from tests.rasters import zones_of
from zonewise.core.errors import InputError
from zonewise.extract import cut_blocks

FRAME = [(0, 0), (400, 0), (400, 200), (0, 200), (0, 0)]


def hectares(*lines, boundary=None, **columns):
    roads = zones_of(*map(shapely.LineString, lines)).assign(**columns)
    blocks = cut_blocks(roads.to_crs(4326), boundary=boundary)
    return sorted((blocks.to_crs(roads.crs).area / 10_000).round(1))


@pytest.mark.parametrize(
    ("streets", "expected"),
    [
        pytest.param([[(100, -50), (100, 250)]], [2, 6], id="crossing with no node"),
        pytest.param([[(100, 0), (100, 200)]], [2, 6], id="ending on a street between nodes"),
        pytest.param([[(100, 9), (100, 199.7)]], [2, 6], id="stopping short"),
        pytest.param([[(100, 0), (100, 95)], [(100, 105), (100, 200)]], [2, 6], id="broken"),
        pytest.param([[(100, 0), (100, 150)]], [8], id="cul-de-sac"),
        pytest.param([[(100, 0), (100, 200)]] * 2, [2, 6], id="drawn twice"),
        pytest.param([[(100, 0), (100, 200)], [(115, 0), (115, 200)]], [2, 5.7], id="dual"),
        pytest.param([[(0, 85), (400, 85)], [(0, 115), (400, 115)]], [3.4, 3.4], id="wide median"),
        pytest.param([[(0, 20), (20, 0)]], [8], id="slip road"),
    ],
)
def test_streets_as_they_come(streets, expected):
    assert hectares(FRAME, *streets) == expected


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"highway": ["primary", "footway"]}, [8]),
        ({"fclass": ["primary", "track_grade2"]}, [8]),
        ({"tunnel": ["F", "T"]}, [8]),
        ({"bridge": [None, "viaduct"]}, [8]),
        ({"highway": ["primary", "motorway"]}, [8]),
        ({"highway": ["primary", "motorway"], "bridge": ["no", None]}, [2, 6]),
    ],
)
def test_what_passes_over_under_or_inside_a_block_does_not_cut_it(columns, expected):
    assert hectares(FRAME, [(100, -50), (100, 250)], **columns) == expected


def test_a_short_overpass_is_still_a_street():
    street = [(100, 0), (100, 170)], [(100, 170), (100, 230)]
    assert hectares(FRAME, *street, bridge=[None, None, "yes"]) == [2, 6]


def test_a_boundary_closes_the_edge_and_leaves_out_the_rest():
    area = zones_of((-100, 0, 100, 200))
    assert hectares(FRAME, [(200, 0), (200, 200)], boundary=area) == [2, 2]


def test_numbers_do_not_depend_on_the_order_of_the_roads():
    lines = [shapely.LineString([(n, 0), (n, 400)]) for n in range(0, 401, 100)]
    roads = zones_of(*lines, *shapely.transform(lines, lambda xy: xy[:, ::-1]))
    blocks = cut_blocks(roads)
    assert len(blocks) == 16
    assert (blocks.centroid.distance(cut_blocks(roads[::-1]).centroid) < 0.1).all()


def test_roads_that_give_no_block_are_explained():
    with pytest.raises(InputError, match="enclose no block"):
        hectares([(0, 0), (100, 0)])
    with pytest.raises(InputError, match="hold no lines"):
        cut_blocks(zones_of((0, 0, 100, 100)))


def test_san_francisco_gives_the_blocks_that_came_with_it(shared_data):
    city = shared_data / "san-francisco-taxi"
    cut, given = cut_blocks(city / "roads.gpkg"), gpd.read_file(city / "blocks.gpkg")
    ours, theirs = cut.to_crs(32610), given.to_crs(32610)
    their, our = ours.sindex.query(theirs.representative_point(), "within")
    same = np.isclose(ours.area.iloc[our], theirs.area.iloc[their], rtol=0.01)
    assert same.sum() > 0.97 * len(given)
