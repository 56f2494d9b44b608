"""Each command and public function on a simulated farm, and on one with ten times the parcels."""

import shutil
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import rioxarray

import zonewise
from benchmarks.measure import print_table, python_process, timed
from benchmarks.whole_job import SIDES_PX, farm
from zonewise import extract, timeseries
from zonewise.core.tables import read_table, write_table


def command_times(folder: Path) -> dict[str, float]:
    """CPU seconds, start-up and writing included."""
    scratch, project, parcels = folder / "scratch", folder / "bare.toml", folder / "parcels.gpkg"
    for old in (scratch, folder / "bare"):
        shutil.rmtree(old, ignore_errors=True)
    times = {}

    def call(name: str, *arguments: object) -> None:
        times[f"zonewise {name}"] = python_process(
            "-m", "zonewise", name.split()[0], *arguments
        ).cpu_s

    call("check", project)
    call("stats", parcels, folder / "sentinel-1", "--stats", "mean,p90", "-o", scratch / "s.csv")
    call("features", project, "-o", scratch / "features.parquet")
    call("run (features stored)", project)
    call("run (unchanged)", project)
    call("remap", project, "--year", 2023)
    labels = zonewise.read_zones(parcels)["crop"].to_numpy()
    table = pd.read_parquet(scratch / "features.parquet").filter(regex="NDVI|radar")
    table.assign(crop=labels).to_csv(scratch / "table.csv", index=False)
    call(
        "fit",
        scratch / "table.csv",
        "--label",
        "crop",
        "--effort",
        "quick",
        "--out",
        scratch / "fit",
    )
    call("predict", scratch / "fit", scratch / "table.csv", "-o", scratch / "predicted.csv")
    call("sample", folder / "bare", "-o", scratch / "sample.csv")
    sample = read_table(scratch / "sample.csv")
    write_table(sample.assign(reference=sample["stratum"]), scratch / "sample.csv")
    call("assess", folder / "bare", scratch / "sample.csv")
    return times


def function_times(folder: Path) -> dict[str, float]:
    """CPU seconds, once the libraries are loaded."""
    zones = zonewise.read_zones(folder / "parcels.gpkg")
    scene = next((folder / "sentinel-2").iterdir())
    array = rioxarray.open_rasterio(scene).load()
    lanes = zones.set_geometry(zones.boundary)
    series = extract.zonal_stats(zones, folder / "sentinel-1")["mean"]
    table = series.isel(band=0).to_pandas().rename(columns=str)
    work: dict[str, Callable[[], object]] = {
        "read_zones": lambda: zonewise.read_zones(folder / "parcels.gpkg"),
        "zonal_stats, xarray, zones in degrees": lambda: extract.zonal_stats(
            zones.to_crs(4326), array
        ),
        "zonal_stats, points": lambda: extract.zonal_stats(zones.centroid, scene),
        "zonal_stats, class shares": lambda: extract.zonal_stats(
            zones, scene, "shares", bands="SCL"
        ),
        "texture": lambda: extract.texture(zones, folder / "aerial.tif"),
        "landscape": lambda: extract.landscape(zones, array[-1]),
        "terrain": lambda: extract.terrain(zones, array[0]),
        "night_lights": lambda: extract.night_lights(zones, array[0].astype(np.float32)),
        "road_density": lambda: extract.road_density(zones, lanes),
        "distance_to": lambda: extract.distance_to(zones, lanes[::20]),
        "shape": lambda: extract.shape(zones),
        "shrink": lambda: extract.shrink(zones, 10),
        "neighbour_means": lambda: extract.neighbour_means(zones, table),
        "fill_gaps": lambda: timeseries.fill_gaps(series),
        "harmonics, robust": lambda: timeseries.harmonics(series, robust=True),
        "phenology": lambda: timeseries.phenology(series),
    }
    with warnings.catch_warnings(action="ignore"):
        return {name: timed(call, 2).cpu_s for name, call in work.items()}


def main() -> None:
    small, large = (command_times(farm(side)) | function_times(farm(side)) for side in SIDES_PX)
    rows = [
        {
            "Interface": name,
            "Small, CPU s": small[name],
            "Large, CPU s": large[name],
            "Growth": f"{large[name] / small[name]:.1f}×",
        }
        for name in small
    ]
    print_table("Every interface, on simulated farms", rows)


if __name__ == "__main__":
    main()
