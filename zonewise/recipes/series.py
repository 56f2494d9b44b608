"""Zone cubes as model features, named by step of the season and described for the report."""

import re
from collections.abc import Mapping

import pandas as pd
import xarray as xr

from zonewise import timeseries
from zonewise.core.cube import middle_days
from zonewise.recipes.base import OBSERVED, Features

_STEP = re.compile(r"_t(\d+)$")


def cube_features(name: str, cube: xr.Dataset, *, order: int = 3, robust: bool = False) -> Features:
    """A source's observed statistics and, if it has dates, what is derived from their course.

    The model gets the gap-filled values. The observed ones, with their gaps, are for the user.
    """
    groups = {OBSERVED: observed(cube)}
    if cube.sizes.get("time", 1) == 1:
        groups = {"values": groups[OBSERVED]}
    else:
        groups |= timeseries.series_features(
            cube.drop_vars("shares", errors="ignore"), order=order, robust=robust
        )
        groups["values"] = groups["values"].rename(columns=lambda c: _STEP.sub(r"_filled\g<0>", c))
    return described_groups(name, groups, cube)


def observed(cube: xr.Dataset) -> pd.DataFrame:
    """Columns such as ``B4_mean_t03``, NaN where nothing was seen."""
    steps = [f"_t{n + 1:02}" for n in range(cube.sizes["time"])] if "time" in cube.dims else [""]
    parts = []
    for statistic, array in cube.data_vars.items():
        ends = (
            [f"share_{code:g}" for code in cube["class"].values]
            if statistic == "shares"
            else [statistic]
        )
        columns = [
            f"{band}_{end}{step}" for band in cube["band"].values for end in ends for step in steps
        ]
        values = array.transpose("zone", "band", "class", "time", missing_dims="ignore").values
        parts.append(pd.DataFrame(values.reshape(len(values), -1), columns=columns))
    return pd.concat(parts, axis=1)


def described_groups(
    name: str, groups: Mapping[str, pd.DataFrame], cube: xr.Dataset | None = None
) -> Features:
    """Tables of one source side by side, each column prefixed with `name`."""
    bands = [] if cube is None else sorted(map(str, cube["band"].values), key=len, reverse=True)
    months = (
        cube.get_index("time").strftime("%b") if cube is not None and "time" in cube.dims else []
    )
    described = {
        f"{name}_{column}": {
            "group": group,
            "sensor": name,
            "band": next((band for band in bands if column.startswith(f"{band}_")), None),
            "month": months[int(step[1]) - 1]
            if len(months) and (step := _STEP.search(column))
            else None,
        }
        for group, table in groups.items()
        for column in table.columns
    }
    if cube is not None and len(months):
        # Networks over the observed series need each step's middle, as a count of days.
        days = middle_days(cube)
        for column in groups.get(OBSERVED, ()):
            if step := _STEP.search(column):
                described[f"{name}_{column}"]["day"] = days[int(step[1]) - 1]
    table = pd.concat([table.reset_index(drop=True) for table in groups.values()], axis=1)
    return Features(
        table.add_prefix(f"{name}_"), described=pd.DataFrame.from_dict(described, orient="index")
    )


def joined(parts: list[Features], index: pd.Index, status: pd.Series | None = None) -> Features:
    """Several sources' features of the same zones."""
    table = pd.concat([part.table.set_axis(index) for part in parts], axis=1)
    return Features(table, status, pd.concat([part.described for part in parts]))
