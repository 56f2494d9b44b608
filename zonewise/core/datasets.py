"""What Zonewise knows about each dataset. These facts serve local files and Earth Engine."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from zonewise.core.errors import InputError, did_you_mean

Composite = Literal["median", "mean", "min", "max", "sum", "mode"]


@dataclass(frozen=True)
class Band:
    """A band. Its value is the stored number × `scale` + `offset`."""

    name: str
    scale: float = 1.0
    offset: float = 0.0
    #: Stored numbers outside this range are fill.
    valid: tuple[float, float] = (-math.inf, math.inf)
    #: Its letter in index formulas, such as N for near infrared.
    role: str | None = None
    wavelength_nm: float | None = None
    #: Its values name classes, and are never averaged.
    categorical: bool = False
    #: Whether it is used when the user names no bands.
    default: bool = True
    #: The unit after scaling.
    unit: str = ""
    #: The name of each class, by its code.
    classes: Mapping[int, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Asset:
    """Where Earth Engine keeps a dataset, and for which years."""

    id: str
    years: range = range(1900, 2200)
    #: False for a single image.
    collection: bool = True


@dataclass(frozen=True)
class Dataset:
    key: str
    title: str
    bands: tuple[Band, ...]
    pixel_m: float
    #: The usual step between composites; None for a layer that has no time axis.
    step: str | None = "month"
    composite: Composite = "median"
    #: The band that classifies the scene, and the classes that count as clear.
    clear: tuple[str, tuple[int, ...]] | None = None
    decibels: bool = False
    assets: tuple[Asset, ...] = ()
    #: What one image stands for. An edition is a snapshot that also serves the years after it.
    cadence: Literal["scene", "day", "month", "year", "edition"] = "scene"
    #: Its scenes lie on UTM grids. Other datasets have one grid of their own.
    utm: bool = False
    #: The band that counts observations. Where it is 0, a pixel is unseen rather than dark.
    seen: str | None = None
    #: Its values are amounts per cell, which add up on their own grid only.
    counts: bool = False

    def band(self, name: str) -> Band | None:
        """The band that `name` spells, so that B02, b2 and blue are all B2."""
        key = band_key(name)
        role = COMMON_ROLES.get(key)
        for band in self.bands:
            if band_key(band.name) == key or (role and band.role == role):
                return band
        return None


#: Plain band names, and their letters in index formulas.
COMMON_ROLES = {
    "coastal": "A",
    "blue": "B",
    "green": "G",
    "yellow": "Y",
    "red": "R",
    "rededge": "RE1",
    "rededge1": "RE1",
    "rededge2": "RE2",
    "rededge3": "RE3",
    "nir": "N",
    "nir8": "N2",
    "swir1": "S1",
    "swir16": "S1",
    "swir2": "S2",
    "swir22": "S2",
    "vv": "VV",
    "vh": "VH",
    "hh": "HH",
    "hv": "HV",
}


def band_key(name: str) -> str:
    """A band's name without case, punctuation or leading zeros."""
    return re.sub(r"(?<!\d)0+(?=\d)|[\W_]", "", name.casefold())


def _reflectance(name: str, role: str, wavelength_nm: float, *, default: bool = True) -> Band:
    # 0 is no data and 65535 is saturation.
    return Band(name, 1e-4, 0.0, (1, 65534), role, wavelength_nm, default=default)


SENTINEL_2 = Dataset(
    "sentinel-2",
    "Sentinel-2",
    (
        _reflectance("B1", "A", 442.7, default=False),
        _reflectance("B2", "B", 492.4),
        _reflectance("B3", "G", 559.8),
        _reflectance("B4", "R", 664.6),
        _reflectance("B5", "RE1", 704.1),
        _reflectance("B6", "RE2", 740.5),
        _reflectance("B7", "RE3", 782.8),
        _reflectance("B8", "N", 832.8),
        _reflectance("B8A", "N2", 864.7),
        _reflectance("B9", "WV", 945.1, default=False),
        _reflectance("B11", "S1", 1613.7),
        _reflectance("B12", "S2", 2202.4),
        Band("SCL", valid=(1, 11), categorical=True, default=False),
    ),
    pixel_m=10,
    clear=("SCL", (4, 5, 6)),
    assets=(Asset("COPERNICUS/S2_SR_HARMONIZED"),),
    utm=True,
)

SENTINEL_1 = Dataset(
    "sentinel-1",
    "Sentinel-1",
    (
        Band("VV", valid=(-90, 60), role="VV"),
        Band("VH", valid=(-90, 60), role="VH"),
        Band("HH", valid=(-90, 60), role="HH", default=False),
        Band("HV", valid=(-90, 60), role="HV", default=False),
    ),
    pixel_m=10,
    decibels=True,
    assets=(Asset("COPERNICUS/S1_GRD"),),
    utm=True,
)


def _radiance(name: str, *, default: bool = False) -> Band:
    # Noise takes dark pixels a little below zero; fills lie far below that.
    return Band(name, valid=(-100, math.inf), default=default, unit="nW/cm²/sr")


VIIRS_ANNUAL = Dataset(
    "viirs-annual",
    "VIIRS annual night lights",
    (
        _radiance("average_masked", default=True),
        *map(_radiance, ("average", "median", "median_masked", "minimum", "maximum")),
        Band("cf_cvg", default=False),
        Band("cvg", default=False),
    ),
    pixel_m=463.83,
    step="year",
    composite="mean",
    assets=(
        Asset("NOAA/VIIRS/DNB/ANNUAL_V21", range(2013, 2022)),
        Asset("NOAA/VIIRS/DNB/ANNUAL_V22", range(2022, 2200)),
    ),
    cadence="year",
    seen="cf_cvg",
)

VIIRS_MONTHLY = Dataset(
    "viirs-monthly",
    "VIIRS monthly night lights",
    (_radiance("avg_rad", default=True), Band("cf_cvg", default=False)),
    pixel_m=463.83,
    assets=(Asset("NOAA/VIIRS/DNB/MONTHLY_V1/VCMSLCFG"),),
    cadence="month",
    seen="cf_cvg",
)

MODIS_NPP = Dataset(
    "modis-npp",
    "MODIS net primary production",
    (
        # Codes above 32700 mark towns, water and barren land.
        Band("Npp", 1e-4, valid=(-30000, 32700), unit="kg C/m² a year"),
        Band("Gpp", 1e-4, valid=(0, 65500), default=False, unit="kg C/m² a year"),
        Band("Npp_QC", valid=(0, 100), default=False, unit="%"),
    ),
    pixel_m=463.31,
    step="year",
    composite="mean",
    assets=(Asset("MODIS/061/MOD17A3HGF", range(2001, 2200)),),
    cadence="year",
)

ERA5_LAND = Dataset(
    "era5-land",
    "ERA5-Land daily weather",
    (
        Band("temperature_2m", unit="K"),
        Band("temperature_2m_min", unit="K"),
        Band("temperature_2m_max", unit="K"),
        Band("surface_solar_radiation_downwards_sum", unit="J/m² a day"),
        Band("total_precipitation_sum", unit="m a day"),
    ),
    pixel_m=11_132,
    composite="mean",
    assets=(Asset("ECMWF/ERA5_LAND/DAILY_AGGR"),),
    cadence="day",
)

ELEVATION = Dataset(
    "elevation",
    "Elevation",
    (Band("elevation", valid=(-500, 9000), unit="m"), Band("slope", valid=(0, 90), unit="degrees")),
    pixel_m=30,
    step=None,
    assets=(Asset("NASA/NASADEM_HGT/001", collection=False),),
)

_WORLDCOVER_CLASSES = {
    10: "tree",
    20: "shrub",
    30: "grass",
    40: "crop",
    50: "built",
    60: "bare",
    70: "snow",
    80: "water",
    90: "wetland",
    95: "mangrove",
    100: "moss",
}
WORLDCOVER = Dataset(
    "worldcover",
    "ESA WorldCover",
    (Band("Map", valid=(10, 100), categorical=True, classes=_WORLDCOVER_CLASSES),),
    pixel_m=10,
    step=None,
    composite="mode",
    assets=(
        Asset("ESA/WorldCover/v100", range(2020, 2021)),
        Asset("ESA/WorldCover/v200", range(2021, 2022)),
    ),
    cadence="edition",
)

_DYNAMIC_WORLD_CLASSES = (
    *("water", "trees", "grass", "flooded_vegetation", "crops"),
    *("shrub_and_scrub", "built", "bare", "snow_and_ice"),
)
DYNAMIC_WORLD = Dataset(
    "dynamic-world",
    "Dynamic World",
    (
        Band(
            "label", valid=(0, 8), categorical=True, classes=dict(enumerate(_DYNAMIC_WORLD_CLASSES))
        ),
        *(Band(name, valid=(0, 1), default=False) for name in _DYNAMIC_WORLD_CLASSES),
    ),
    pixel_m=10,
    step="season",
    composite="mode",
    assets=(Asset("GOOGLE/DYNAMICWORLD/V1"),),
    utm=True,
)

POPULATION = Dataset(
    "population",
    "WorldPop population",
    (Band("population", valid=(0, math.inf), unit="people per cell"),),
    pixel_m=92.77,
    step=None,
    assets=(Asset("WorldPop/GP/100m/pop", range(2000, 2021)),),
    cadence="edition",
    counts=True,
)

GHS_POPULATION = Dataset(
    "ghs-population",
    "GHSL population",
    (Band("population_count", valid=(0, math.inf), unit="people per cell"),),
    pixel_m=100,
    step=None,
    assets=(Asset("JRC/GHSL/P2023A/GHS_POP", range(1975, 2031, 5)),),
    cadence="edition",
    counts=True,
)

SURFACE_WATER = Dataset(
    "surface-water",
    "JRC Global Surface Water",
    (Band("max_extent", valid=(0, 1)),),
    pixel_m=30,
    step=None,
    assets=(Asset("JRC/GSW1_4/GlobalSurfaceWater", collection=False),),
)

SATELLITE_EMBEDDING = Dataset(
    "satellite-embedding",
    "Satellite Embedding",
    tuple(Band(f"A{axis:02}") for axis in range(64)),
    pixel_m=10,
    step="year",
    composite="mean",
    assets=(Asset("GOOGLE/SATELLITE_EMBEDDING/V1/ANNUAL", range(2017, 2200)),),
    cadence="year",
    utm=True,
)

DATASETS = {
    dataset.key: dataset
    for dataset in (
        *(SENTINEL_2, SENTINEL_1, VIIRS_ANNUAL, VIIRS_MONTHLY, MODIS_NPP, ERA5_LAND, ELEVATION),
        *(WORLDCOVER, DYNAMIC_WORLD, POPULATION, GHS_POPULATION, SURFACE_WATER),
        SATELLITE_EMBEDDING,
    )
}


def find_dataset(key: str) -> Dataset:
    for dataset in DATASETS.values():
        if band_key(dataset.key) == band_key(key):
            return dataset
    raise InputError(f"There is no dataset {key!r}. {did_you_mean(key, DATASETS)}")
