"""The poverty recipe's defaults on Belgian municipalities, beside the paper's ten features."""

import tempfile

import numpy as np

import zonewise
from benchmarks.measure import SHARED_DATA, has_data, print_table

SEEDS = (0, 1, 2)


def belgium(out: str, label: str = "low_income", seed: int = 0) -> dict:
    folder = SHARED_DATA / "viirs-belgium"
    files = {"lights": "viirs", "population": "population", "built": "built"}
    zones = {"path": folder / "municipalities.gpkg", "id": "nis", "label": label, "folds": "fold"}
    return {
        "recipe": "poverty",
        "out": out,
        "zones": zones,
        "sources": {role: {"files": folder / f"{name}_2020.tif"} for role, name in files.items()},
        "model": {"seed": seed},
    }


def main() -> None:
    if not has_data("viirs-belgium"):
        return
    for label, key in (("low_income", "accuracy"), ("income_per_resident", "r2")):
        scores: dict[str, list[float]] = {}
        with tempfile.TemporaryDirectory() as out:
            for seed in SEEDS if key == "accuracy" else SEEDS[:1]:
                metrics = zonewise.run(belgium(out, label, seed), workers=1).metrics
                rows = {r["name"]: r for r in metrics["comparison"] if r["role"] != "member"}
                rows["forest on the ten features"] = metrics["paper"]["learners"]["Random forest"]
                for name, row in rows.items():
                    scores.setdefault(name, []).append(row[key])
        table = [
            {"Model": name, key: float(np.mean(found)), "Spread of seeds": float(np.ptp(found))}
            for name, found in scores.items()
        ]
        print_table(f"viirs-belgium, {label}, on its own folds", table)


if __name__ == "__main__":
    main()
