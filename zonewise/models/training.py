"""Fit a model, and validate the whole procedure that fitted it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from zonewise.core.errors import InputError, listed
from zonewise.core.progress import task
from zonewise.models.encoding import Encoding
from zonewise.models.folds import make_folds
from zonewise.models.jobs import Sample, fit_without, pooled, run_all
from zonewise.models.labels import as_numbers, class_codes, guess_task
from zonewise.models.metrics import Contender, json_ready, measure
from zonewise.models.model import Model, as_predictions
from zonewise.models.procedures import Procedures
from zonewise.models.settings import ModelSettings

FEWEST_LABELS = 4
MOST_CLASSES = 250


@dataclass(frozen=True)
class Training:
    """A fitted model with its validation.

    Attributes
    ----------
    model
        Fitted on all rows.
    out_of_fold
        Each row's `label`, `fold`, `predicted` and, for classes, `probability`.
    probabilities
        Out-of-fold probabilities with a column for each class; None for numbers.
    groups
        Each row's spatial block.
    fold_models
        By fold, the model that was fitted without it.
    learner_predictions
        Out-of-fold outputs of each row of the comparison, by name.
    nested
        By fold, out-of-fold outputs for the rows outside it, from fits that never saw it.
        Only a blend has them.
    metrics
        Scores, the comparison and notes, ready for JSON.
    """

    model: Model
    out_of_fold: pd.DataFrame
    probabilities: pd.DataFrame | None
    groups: np.ndarray
    fold_models: dict[Any, Model]
    learner_predictions: dict[str, pd.DataFrame]
    nested: dict[Any, pd.DataFrame]
    metrics: dict[str, Any]


def train(
    features: pd.DataFrame,
    labels: pd.Series,
    *,
    xy: Any = None,
    folds: pd.Series | int | None = None,
    settings: ModelSettings | None = None,
    estimator: Any = None,
    members: Mapping[str, Any] | None = None,
    compare: Mapping[str, Any] | None = None,
    ablations: Mapping[str, Sequence[str]] | None = None,
    workers: int | None = None,
) -> Training:
    """Fit a model of classes or numbers, and cross-validate every step that looks at labels."""
    settings = settings or ModelSettings()
    labels = pd.Series(labels)
    kind = guess_task(labels) if settings.task == "auto" else settings.task
    target, classes = class_codes(labels) if kind == "classes" else (as_numbers(labels), [])
    if len(labels) < FEWEST_LABELS or np.ptp(target) == 0:
        raise InputError(f"A model needs {FEWEST_LABELS} labels of two kinds: {listed(labels)}.")
    xy = None if xy is None else np.asarray(xy, float)
    split = make_folds(target, bool(classes), xy, folds, settings.block_size_m, settings.seed)
    encoding = Encoding.of(features)
    sample = Sample(encoding.apply(features), target, split.groups, len(classes) or 1)
    build = Procedures(settings, bool(classes), encoding)
    procedure = build.model(estimator, members or {})
    masks = [split.of_row == position for position in range(len(split.ids))]
    rivals = [("model", "model", procedure, sample)]
    rivals += [(n, "compared", build.learner(c), sample) for n, c in (compare or {}).items()]
    for name, columns in (ablations or {}).items():
        fewer = sample._replace(table=sample.table.drop(columns=build.encoded(columns)))
        rivals.append((name, "ablation", procedure, fewer))
    if settings.baselines:
        forest = build.plain_forest(len(target))
        blank = sample._replace(table=pd.DataFrame({"nothing": np.zeros(len(target))}))
        rivals.append(("largest class" if classes else "mean", "baseline", forest, blank))
        if xy is not None:
            place = sample._replace(table=pd.DataFrame(xy - xy.mean(axis=0), columns=["x", "y"]))
            rivals.append(("location alone", "baseline", forest, place))
        rivals.append(("plain forest", "baseline", forest, sample))
    jobs = [(rival[2], rival[3], mask) for rival in rivals for mask in masks]
    jobs.append((procedure, sample, np.zeros(len(target), bool)))
    with task("Fitting and validating", len(jobs)) as advance:
        fits = run_all(lambda job: fit_without(*job, advance), jobs, workers)
    contenders = []
    for position, (name, role, _, _) in enumerate(rivals):
        own = fits[position * len(masks) : (position + 1) * len(masks)]
        seconds = sum(fit.seconds for fit in own)
        contenders.append(Contender(name, role, pooled(own, masks, sample), seconds))
    metrics = measure(target, classes, split, contenders)
    metrics["features"] = features.shape[1]
    metrics["procedure"] = {
        "effort": settings.effort,
        "description": "One LightGBM model.",
        "settings": settings.model_dump(),
    }
    index = features.index
    out_of_fold = as_predictions(contenders[0].outputs, classes, index)
    out_of_fold.insert(0, "fold", pd.Series(split.ids).array.take(split.of_row))
    out_of_fold.insert(0, "label", pd.Series(classes).array.take(target) if classes else target)
    frames = {c.name: pd.DataFrame(c.outputs, index, classes or ["predicted"]) for c in contenders}
    return Training(
        Model(fits[-1].estimator, encoding, classes, sample),
        out_of_fold,
        frames["model"] if classes else None,
        split.groups,
        {
            f: Model(fit.estimator, encoding, classes)
            for f, fit in zip(split.ids, fits, strict=False)
        },
        frames,
        {},
        json_ready(metrics),
    )
