import ee
import numpy as np
import pytest
from affine import Affine

from tests.gee.standin import PROJECT, Raster, Scene, pixel_algorithms, table_algorithms
from zonewise import extract, gee
from zonewise.gee import doctor


@pytest.fixture
def findings(service):
    """The live check, on a stand-in that also has a desert, a city and a shore."""

    def everywhere(value):
        return Raster(np.full((90, 90), value, "float32"), "EPSG:4326", Affine(1, 0, 0, 0, -1, 90))

    viirs, npp, era5 = (
        "NOAA/VIIRS/DNB/ANNUAL_V21",
        "MODIS/061/MOD17A3HGF",
        "ECMWF/ERA5_LAND/DAILY_AGGR",
    )
    dark = {"average_masked": everywhere(np.nan), "cf_cvg": everywhere(9)}
    service.add(viirs, [Scene(dark, "2020-01-01")])
    service.add(npp, [Scene({"Npp": everywhere(32762)}, "2020-01-01")])
    days = service.assets[era5].content
    days[:] = [type(image)(image.bands, image.properties) for image in days]

    def run(**options):
        settings = gee.EarthEngineSettings(project=PROJECT)
        return {f.name: f for f in gee.live_check(settings, extract.reduce_pixels, **options)}

    return run


def test_all_passes_where_the_service_is_as_assumed(findings, service):
    before = set(service.assets)
    found = findings(export=True)
    assert [finding for finding in found.values() if not finding.ok] == []
    assert {"Sentinel-2", "Satellite Embedding", "Export"} <= set(found)
    assert "viirs-annual 2022" in found["Latest yearly layers"].detail
    assert set(service.assets) - before == {f"projects/{PROJECT}/assets/zonewise"}


def test_a_lost_dataset_and_other_behaviour_are_found(findings, service, monkeypatch):
    monkeypatch.setattr(doctor, "DATASETS", {key: doctor.DATASETS[key] for key in ["elevation"]})
    del service.assets["NASA/NASADEM_HGT/001"]
    monkeypatch.setattr(table_algorithms, "LEAST_WEIGHT", 0.6)
    algorithms = pixel_algorithms.ALGORITHMS
    monkeypatch.setitem(algorithms, "reduce.median", algorithms["reduce.mean"])
    failed = {name for name, finding in findings().items() if not finding.ok}
    assert failed == {"Elevation", "Weights at zone edges", "Median of an even count"}


def test_a_failed_sign_in_ends_the_check(findings, service):
    ee.Reset()
    service.fail("algorithms", "Project p is not registered to use Earth Engine.", 403)
    assert [(name, finding.ok) for name, finding in findings().items()] == [("Sign-in", False)]
