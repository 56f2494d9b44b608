"""What Zonewise knows about each dataset. These facts serve local files and Earth Engine."""

import math
import re
from dataclasses import dataclass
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
)

DATASETS = {dataset.key: dataset for dataset in (SENTINEL_2, SENTINEL_1)}


def find_dataset(key: str) -> Dataset:
    for dataset in DATASETS.values():
        if band_key(dataset.key) == band_key(key):
            return dataset
    raise InputError(f"There is no dataset {key!r}. {did_you_mean(key, DATASETS)}")
