"""The zone cube: what every source returns.

A cube is an `xarray.Dataset` with one variable per statistic, over ``zone``, ``time`` (absent for
layers with no date) and ``band`` (bands, then indices). ``shares`` has a further dimension,
``class``. ``time`` is each period's start and ``time_stop`` its exclusive end. Each zone has a
``covered`` share and a ``status``. ``attrs["notes"]`` holds sentences for the user.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from zonewise.core.periods import Period

OK = "ok"
PARTLY_OFF = "partly off the raster"
OFF = "off the raster"
NO_GEOMETRY = "no geometry"
NO_PIXELS = "no valid pixels"


def make_cube(
    values: Mapping[str, NDArray],
    zones: pd.Index,
    periods: Sequence[Period | None],
    bands: Sequence[str],
    *,
    covered: NDArray | None = None,
    classes: Sequence[float] = (),
    notes: Sequence[str] = (),
) -> xr.Dataset:
    """Build a cube from one (zone, period, band) array per statistic.

    `covered` is the share of each zone that lies on the raster, NaN for a zone with no geometry.
    """
    covered = np.ones(len(zones)) if covered is None else covered
    name, first = next(iter(values.items()))
    coords: dict[str, Any] = {
        "zone": ("zone", zones.to_flat_index().to_numpy()),
        "band": ("band", np.array(bands, dtype=object)),
        "covered": ("zone", covered),
        "status": ("zone", _status(name, first, covered)),
    }
    if "shares" in values:
        coords["class"] = list(classes)
    dims = ["zone", "time", "band", "class"]
    if dated := [period for period in periods if period is not None]:
        coords["time"] = np.array([period.start for period in dated], "datetime64[ns]")
        coords["time_stop"] = "time", np.array([period.stop for period in dated], "datetime64[ns]")
    else:
        dims.remove("time")
        values = {name: array.squeeze(1) for name, array in values.items()}
    variables = {name: (dims[: array.ndim], array) for name, array in values.items()}
    return xr.Dataset(variables, coords, {"notes": list(dict.fromkeys(notes))})


def with_status(cube: xr.Dataset) -> xr.Dataset:
    """The cube with each zone's `status` worked out from its values and covered share."""
    name = str(next(iter(cube.data_vars)))
    status = _status(name, cube[name].transpose("zone", ...).to_numpy(), cube["covered"].to_numpy())
    return cube.assign_coords(status=("zone", status))


def _status(statistic: str, values: NDArray, covered: NDArray) -> NDArray:
    seen = values > 0 if statistic == "count" else ~np.isnan(values)
    seen = seen.any(axis=tuple(range(1, seen.ndim)))
    reasons = np.array([NO_GEOMETRY, OFF, NO_PIXELS, PARTLY_OFF, OK], dtype=object)
    which = np.select([np.isnan(covered), covered == 0, ~seen, covered < 1], [0, 1, 2, 3], 4)
    return reasons[which]


def middle_days(
    series: xr.DataArray | xr.Dataset, origin: Any = "2000-01-01"
) -> NDArray[np.float64]:
    """Days from `origin` to the middle of each step's period, or to its date if it has no end."""
    start = series["time"].to_numpy()
    stop = series.coords.get("time_stop", series["time"]).to_numpy()
    since = (series.get_index("time") - pd.Timestamp(origin)).to_numpy()
    day = np.timedelta64(1, "D")
    return since / day + (stop - start) / day / 2


def cube_table(cube: xr.Dataset) -> pd.DataFrame:
    """One row per zone. A column's name joins whichever of band, date and statistic vary."""
    parts = []
    for statistic, array in cube.data_vars.items():
        dims = [dim for dim in ("band", "time", "class") if dim in array.dims]
        bands = [str(band) if cube.sizes["band"] > 1 else "" for band in array["band"].values]
        dates = _date_names(cube) if cube.sizes.get("time", 1) > 1 else [""]
        if statistic == "shares":
            ends = [f"share_{code:.15g}" for code in array["class"].values]
        else:
            alone = len(bands) == len(dates) == 1
            ends = [str(statistic) if alone or len(cube.data_vars) > 1 else ""]
        names = [
            "_".join(filter(None, (band, date, end)))
            for band in bands
            for date in dates
            for end in ends
        ]
        values = array.transpose("zone", *dims).to_numpy().reshape(cube.sizes["zone"], len(names))
        parts.append(pd.DataFrame(values, columns=names, index=cube.get_index("zone")))
    return pd.concat(parts, axis=1)


def _date_names(cube: xr.Dataset) -> list[str]:
    times = cube.get_index("time")
    return list(times.strftime("%Y-%m-%d" if times.normalize().is_unique else "%Y-%m-%dT%H:%M:%S"))
