"""A model of Fergana in 2016, applied by `remap` to the region's other surveyed years."""

import tempfile
from pathlib import Path

import geopandas as gpd

import zonewise
from benchmarks.measure import SHARED_DATA, has_data, print_table

TRAINED = 2016


def main() -> None:
    if not has_data("central-asia-ndvi"):
        return
    data = SHARED_DATA / "central-asia-ndvi"
    parcels = gpd.read_file(data / "parcels.gpkg", where="region = 'Fergana'")
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for year, fields in parcels.groupby("year"):
            fields.to_file(Path(scratch) / f"{year}.gpkg")
        project = {
            "recipe": "crops",
            "out": Path(scratch) / "out",
            "zones": {"path": Path(scratch) / "{year}.gpkg", "id": "parcel_id", "label": "crop"},
            "season": {"start": f"{TRAINED}-01-01", "end": f"{TRAINED}-12-31"},
            "sources": {"optical": {"table": data / "series.parquet", "bands": "NDVI"}},
        }
        trained = zonewise.run(project)
        for year in sorted(parcels["year"].unique()):
            try:
                result = trained if year == TRAINED else zonewise.remap(project, int(year))
                verdict = "out of fold" if year == TRAINED else "passed"
            except zonewise.HeldBackError as error:
                result = error.result
                verdict = " ".join(problem["text"] for problem in result.about["problems"])
            scores = result.metrics.get("new_labels", result.metrics)
            known = result.map["label"].isin(trained.metrics["classes"]).mean()
            rows.append(
                {
                    "Year": year,
                    "Fields": scores["labelled"],
                    "Accuracy": scores["accuracy"],
                    "Kappa": scores["kappa"],
                }
                | {"In a known class": known, "Checks": verdict}
            )
    print_table("Transfer between years (Remelgado et al. 2020)", rows)


if __name__ == "__main__":
    main()
