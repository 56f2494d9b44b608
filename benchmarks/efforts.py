"""The default effort beside a plain transcription of the crop paper, and its growth with labels."""

import warnings

import geopandas as gpd
import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn import ensemble
from sklearn.datasets import make_classification
from sklearn.feature_selection import RFECV
from sklearn.metrics import accuracy_score, f1_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

from benchmarks.measure import SHARED_DATA, has_data, print_table, timed
from zonewise.models import BlendClassifier, LearnerClassifier

#: The transcription takes minutes on this many labels and classes, and an hour on the paper's.
LABELS, CLASSES = 400, 5


def transcription() -> Pipeline:
    """Xie et al. (2025) with their tuned values, so it is spared their search."""
    light = {"n_jobs": 1, "verbose": -1, "random_state": 0}
    ranker = LGBMClassifier(
        num_leaves=30, learning_rate=0.05, n_estimators=500, subsample=0.8, **light
    )
    members = {
        "catboost": CatBoostClassifier(
            iterations=963,
            depth=7,
            learning_rate=0.226,
            l2_leaf_reg=1.56,
            thread_count=1,
            verbose=0,
            allow_writing_files=False,
        ),
        "lightgbm": LGBMClassifier(
            n_estimators=491, learning_rate=0.0604, num_leaves=68, max_bin=111, **light
        ),
        "xgboost": XGBClassifier(
            n_estimators=254,
            max_depth=9,
            learning_rate=0.186,
            gamma=0.013,
            min_child_weight=3,
            subsample=0.95,
            colsample_bytree=0.645,
            n_jobs=1,
        ),
        "forest": ensemble.RandomForestClassifier(
            325, max_depth=15, min_samples_split=3, random_state=0
        ),
        "adaboost": ensemble.AdaBoostClassifier(
            DecisionTreeClassifier(max_depth=9),
            n_estimators=417,
            learning_rate=0.0565,
            random_state=0,
        ),
        "boosting": ensemble.GradientBoostingClassifier(
            n_estimators=252,
            max_depth=9,
            learning_rate=0.193,
            min_samples_split=5,
            min_samples_leaf=2,
            subsample=0.8,
            random_state=0,
        ),
    }
    meta = XGBClassifier(n_estimators=50, learning_rate=0.05, n_jobs=1)
    return make_pipeline(
        RFECV(ranker, step=0.05, cv=5), ensemble.StackingClassifier(list(members.items()), meta)
    )


def beside_the_paper() -> None:
    folder = SHARED_DATA / "central-asia-ndvi"
    parcels = gpd.read_file(folder / "parcels.gpkg", ignore_geometry=True).set_index("parcel_id")
    parcels = parcels[parcels["crop"].isin(parcels["crop"].value_counts().index[:CLASSES])]
    series = pd.read_parquet(folder / "series.parquet")
    ndvi = series.pivot(index="parcel_id", columns="doy", values="NDVI").loc[parcels.index]
    # AdaBoost and gradient boosting take no gaps.
    rows = ndvi.interpolate(axis=1, limit_direction="both").fillna(0).to_numpy()
    crop = pd.factorize(parcels["crop"], sort=True)[0]
    test = (parcels["fold"] >= 2).to_numpy()
    seen = np.random.default_rng(0).permutation(np.flatnonzero(~test))[:LABELS]

    results = []
    estimators = {
        "paper, transcribed": transcription(),
        "default": BlendClassifier(),
        "quick": LearnerClassifier(),
    }
    for name, estimator in estimators.items():
        seconds = timed(lambda each=estimator: each.fit(rows[seen], crop[seen])).cpu_s
        predicted = estimator.predict(rows[test])
        results.append(
            {
                "procedure": name,
                "CPU s": seconds,
                "times faster": results[0]["CPU s"] / seconds if results else 1.0,
                "accuracy": accuracy_score(crop[test], predicted),
                "macro-F1": f1_score(crop[test], predicted, average="macro"),
            }
        )
    title = f"One fit on {LABELS} fields × {rows.shape[1]} dates, scored on {test.sum():,} others"
    print_table(title, results)


def growth() -> None:
    results = []
    for labels in (3_000, 30_000):
        rows, classes = make_classification(
            labels, 100, n_informative=20, n_classes=7, random_state=0
        )
        result = {"labels": labels}
        for name, estimator in {"quick": LearnerClassifier(), "default": BlendClassifier()}.items():
            result[f"{name}, CPU s"] = timed(
                lambda e=estimator, x=rows, y=classes: e.fit(x, y)
            ).cpu_s
        results.append(result)
    print_table("One fit on simulated tables of 100 columns and 7 classes", results)


def main() -> None:
    warnings.filterwarnings("ignore", "X does not have valid feature names")
    with threadpool_limits(1):
        if has_data("central-asia-ndvi"):
            beside_the_paper()
        growth()


if __name__ == "__main__":
    main()
