"""China's shifted map coordinates, GCJ-02 and BD-09, brought back to WGS 84."""

import numpy as np
from numpy.typing import NDArray

from zonewise.core.errors import find_name

Degrees = tuple[NDArray[np.float64], NDArray[np.float64]]

# The Krasovsky 1940 ellipsoid, on which the GCJ-02 shift is defined.
_RADIUS_M = 6_378_245.0
_ECCENTRICITY_SQUARED = 0.006693421622965943


def to_wgs84(lon: NDArray, lat: NDArray, datum: str) -> Degrees:
    """Longitudes and latitudes in `datum` ("wgs84", "gcj-02" or "bd-09") as WGS 84."""
    datum = find_name(datum, ("wgs84", "gcj-02", "bd-09"), "Zonewise", "datum")
    lon, lat = np.asarray(lon, float), np.asarray(lat, float)
    for shift in {"wgs84": (), "gcj-02": (_to_gcj02,), "bd-09": (_to_bd09, _to_gcj02)}[datum]:
        # Neither shift has a closed inverse, but both vary slowly: three rounds leave millimetres.
        shifted_lon, shifted_lat = lon, lat
        for _ in range(3):
            trial_lon, trial_lat = shift(lon, lat)
            lon, lat = lon + shifted_lon - trial_lon, lat + shifted_lat - trial_lat
    return lon, lat


def _waves(turns: NDArray, *terms: tuple[float, float]) -> NDArray:
    return np.sum([size * np.sin(np.pi * turns * rate) for size, rate in terms], axis=0) * 2 / 3


def _to_gcj02(lon: NDArray, lat: NDArray) -> Degrees:
    x, y = lon - 105, lat - 35
    ripple = _waves(x, (20, 6), (20, 2))
    north_m = -100 + 2 * x + 3 * y + 0.2 * y * y + 0.1 * x * y + 0.2 * np.sqrt(np.abs(x))
    north_m += ripple + _waves(y, (20, 1), (40, 1 / 3), (160, 1 / 12), (320, 1 / 30))
    east_m = 300 + x + 2 * y + 0.1 * x * x + 0.1 * x * y + 0.1 * np.sqrt(np.abs(x))
    east_m += ripple + _waves(x, (20, 1), (40, 1 / 3), (150, 1 / 12), (300, 1 / 30))
    squash = 1 - _ECCENTRICITY_SQUARED * np.sin(np.radians(lat)) ** 2
    meridian_radius = _RADIUS_M * (1 - _ECCENTRICITY_SQUARED) / squash**1.5
    parallel_radius = _RADIUS_M / np.sqrt(squash) * np.cos(np.radians(lat))
    in_china = (lon > 72.004) & (lon < 137.8347) & (lat > 0.8293) & (lat < 55.8271)
    return (
        lon + in_china * np.degrees(east_m / parallel_radius),
        lat + in_china * np.degrees(north_m / meridian_radius),
    )


def _to_bd09(lon: NDArray, lat: NDArray) -> Degrees:
    rate = np.pi * 3000 / 180
    radius = np.hypot(lon, lat) + 2e-5 * np.sin(lat * rate)
    angle = np.arctan2(lat, lon) + 3e-6 * np.cos(lon * rate)
    return radius * np.cos(angle) + 0.0065, radius * np.sin(angle) + 0.006
