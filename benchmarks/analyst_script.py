"""The crop map as a capable analyst would script it, with no Zonewise: the whole job's peer.

Usage: ``python -m benchmarks.analyst_script FOLDER`` on the crops demo's inputs.
"""

import json
import sys
import warnings
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
from exactextract import exact_extract
from exactextract.raster import NumPyRasterSource
from rasterio.mask import mask
from skimage.feature import graycomatrix, graycoprops
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import NearestNeighbors

MONTHS = range(3, 11)
LEVELS = 32


def index_layers(b: np.ndarray, g: np.ndarray, r: np.ndarray, n: np.ndarray) -> list[np.ndarray]:
    """The eleven indices, NDVI and EVI first."""
    with np.errstate(all="ignore"):
        ndvi, rb = (n - r) / (n + r), 2 * r - b
        return [
            *(ndvi, 2.5 * (n - r) / (n + 6 * r - 7.5 * b + 1), 1.5 * (n - r) / (n + r + 0.5)),
            *(np.sqrt(ndvi + 0.5), (n - g) / (n + g), (n - rb) / (n + rb), (g - n) / (g + n)),
            *((2 * g - r - b) / (2 * g + r + b), (n - g - b) / (n + g + b)),
            *((n - r) / np.sqrt(n + r), (g - r) / (g + r - b)),
        ]


def month_statistics(folder: Path, parcels: gpd.GeoDataFrame, month: int) -> np.ndarray:
    """Mean and deviation over (parcel, layer, 2): ten bands, eleven indices, VV and VH."""
    layers = []
    for sensor in ("sentinel-2", "sentinel-1"):
        stack = []
        for path in sorted((folder / sensor).glob(f"*_????{month:02}??.tif")):
            with rasterio.open(path) as file:
                values = file.read(masked=True, out_dtype="float32").filled(np.nan)
                bounds, scale = file.bounds, file.scales[0]
            if sensor == "sentinel-2":
                values = np.where(np.isin(values[-1], (4, 5, 6)), values[:-1], np.float32("nan"))
                scale = 1e-4
            stack.append(values * np.float32(scale))
        # Sorting puts NaN last, and is several times faster than np.nanmedian.
        ordered = np.sort(stack, axis=0)
        seen = (~np.isnan(ordered)).sum(axis=0, keepdims=True)
        low, high = (np.take_along_axis(ordered, at, 0)[0] for at in ((seen - 1) // 2, seen // 2))
        bands = (low + high) / 2
        extra = index_layers(*bands[[0, 1, 2, 6]]) if sensor == "sentinel-2" else []
        for layer in [*bands, *extra]:
            finite = np.where(np.isfinite(layer), layer, np.float32("nan"))
            layers.append(NumPyRasterSource(finite, *bounds, name=f"l{len(layers)}", nodata=np.nan))
    table = exact_extract(
        layers,
        parcels[["geometry"]],
        ["mean", "stdev"],
        strategy="raster-sequential",
        output="pandas",
    )
    return table.to_numpy(float).reshape(len(parcels), -1, 2)


def texture(path: Path, parcels: gpd.GeoDataFrame) -> np.ndarray:
    rows = []
    with rasterio.open(path) as file:
        for shape in parcels.geometry:
            grey = mask(file, [shape], crop=True, filled=False)[0].mean(axis=0)
            levels = (grey * LEVELS / 256).astype("uint8").filled(LEVELS)
            pairs = graycomatrix(levels, [1], np.arange(4) * np.pi / 4, LEVELS + 1, symmetric=True)
            inside = pairs[:LEVELS, :LEVELS]
            names = ("contrast", "homogeneity", "correlation", "entropy", "ASM")
            rows.append([graycoprops(inside, name).mean() for name in names])
    return np.array(rows)


def series_features(values: np.ndarray) -> np.ndarray:
    """Filled values, differences, and harmonics and peaks of four curves."""
    count = len(values)
    flat = pd.DataFrame(values.reshape(-1, len(MONTHS)).T).interpolate(limit_direction="both")
    filled = np.nan_to_num(flat.to_numpy().T).reshape(values.shape)
    means = filled[:, :, 0]
    curves = means[:, [10, 11, 21, 22]]
    angles = np.outer(np.arange(len(MONTHS)), [1, 2, 3]) * 2 * np.pi / len(MONTHS)
    design = np.column_stack([np.ones(len(MONTHS)), np.cos(angles), np.sin(angles)])
    harmonics = np.linalg.lstsq(design, curves.reshape(-1, len(MONTHS)).T)[0].T
    parts = (filled, np.diff(means), harmonics, curves.argmax(-1), curves.max(-1), curves.sum(-1))
    return np.hstack([part.reshape(count, -1) for part in parts])


def make_map(folder: Path) -> None:
    parcels = gpd.read_file(folder / "parcels.gpkg")
    values = np.stack([month_statistics(folder, parcels, month) for month in MONTHS], axis=-1)
    shape = [parcels.area, parcels.length, parcels.area / parcels.length**2]
    own = series_features(values)
    centres = parcels.centroid.get_coordinates()
    neighbours = NearestNeighbors(n_neighbors=30).fit(centres).kneighbors(return_distance=False)
    measured = np.nan_to_num(values[:, [*range(11), 21, 22], 0]).reshape(len(parcels), -1)
    features = np.column_stack(
        [own, *shape, texture(folder / "aerial.tif", parcels), measured[neighbours].mean(axis=1)]
    )
    known = parcels["crop"].notna().to_numpy()
    labels = parcels["crop"][known].to_numpy()
    forest = RandomForestClassifier(300, n_jobs=-1, random_state=0)
    scored = cross_val_predict(
        forest, features[known], labels, cv=PredefinedSplit(parcels["fold"][known])
    )
    shares = forest.fit(features[known], labels).predict_proba(features)
    parcels["predicted"], parcels["probability"] = (
        forest.classes_[shares.argmax(axis=1)],
        shares.max(axis=1),
    )
    parcels.to_file(folder / "peer.gpkg")
    scores = {
        "accuracy": accuracy_score(labels, scored),
        "macro_f1": f1_score(labels, scored, average="macro"),
    }
    (folder / "peer.json").write_text(json.dumps(scores))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    make_map(Path(sys.argv[1]))
