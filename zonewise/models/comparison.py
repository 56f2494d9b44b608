"""The model and its rivals, each fitted without each fold."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from zonewise.core.errors import InputError
from zonewise.core.progress import Advance, task
from zonewise.core.workers import worker_count
from zonewise.models.base import TableEstimator
from zonewise.models.blend import Blend, validate_blend
from zonewise.models.jobs import Fit, Sample, fit_without, pooled, run_fits, widened
from zonewise.models.metrics import Contender
from zonewise.models.procedures import Procedures
from zonewise.models.stack import Stack

MODEL = "model"


def cross_fit(
    procedure: TableEstimator, sample: Sample, folds: list[np.ndarray], workers: int | None
) -> list[Fit]:
    """Run the whole of `procedure` without each of `folds`, and last on all rows."""
    if isinstance(procedure, Blend):
        return validate_blend(procedure, sample, folds, workers)
    masks = [*folds, np.zeros(len(sample.target), bool)]
    with task("Fitting the model", len(masks)) as advance:
        if isinstance(procedure, Stack):
            # One fold at a time, since a stack spreads its own many fits over the cores.
            stack = clone(procedure).set_params(n_jobs=worker_count(workers))
            return run_fits(lambda mask: _fit_stack(stack, sample, mask, advance), masks, 1)
        return run_fits(lambda mask: fit_without(procedure, sample, mask, advance), masks, workers)


def _fit_stack(stack: Stack, sample: Sample, held_out: np.ndarray, advance: Advance) -> Fit:
    start = time.process_time()
    whole = fit_without(stack, sample, held_out, advance)
    found = whole.estimator.part_outputs(sample.table[held_out]) if held_out.any() else {}
    parts = {
        name: Fit(None, widened(outputs, whole.estimator, sample.width), seconds)
        for name, (outputs, seconds) in found.items()
    }
    return whole._replace(seconds=time.process_time() - start, parts=parts)


class _Rival(NamedTuple):
    name: str
    role: str
    #: None stands for the model's own procedure.
    estimator: TableEstimator | None
    sample: Sample


class Rivals:
    """What the model is compared with. Their options are checked before anything is fitted."""

    def __init__(
        self,
        build: Procedures,
        sample: Sample,
        folds: list[np.ndarray],
        xy: np.ndarray | None,
        compare: Mapping[str, Any],
        ablations: Mapping[str, Sequence[str]],
    ) -> None:
        self.sample, self.folds = sample, folds
        self.rivals = [_Rival(n, "compared", build.learner(c), sample) for n, c in compare.items()]
        for name, columns in ablations.items():
            # Emptied, not dropped, since a member may ask for these columns by name.
            matrix = sample.table.to_numpy(copy=True)
            matrix[:, sample.table.columns.isin(build.encoded(columns))] = np.nan
            emptied = pd.DataFrame(matrix, sample.table.index, sample.table.columns, copy=False)
            self.rivals.append(_Rival(name, "ablation", None, sample._replace(table=emptied)))
        self.constant: list[Contender] = []
        if build.settings.baselines:
            forest = build.plain_forest(len(sample.target))
            # Taken over all labels: a fold's own majority is often the other folds' minority,
            # which would make this baseline look worse than guessing.
            usual = (
                np.bincount(sample.target) / len(sample.target)
                if build.classes
                else [sample.target.mean()]
            )
            outputs = np.tile(usual, (len(sample.target), 1))
            self.constant = [
                Contender("largest class" if build.classes else "mean", "baseline", outputs, 0.0)
            ]
            tables = {}
            if xy is not None:
                tables["location alone"] = pd.DataFrame(xy - xy.min(axis=0), columns=["x", "y"])
            tables["plain forest"] = sample.table
            for name, table in tables.items():
                self.rivals.append(_Rival(name, "baseline", forest, sample._replace(table=table)))
        names = [MODEL, *(rival.name for rival in self.rivals), *(c.name for c in self.constant)]
        for name in names:
            if names.count(name) > 1:
                raise InputError(f"Two rows of the comparison are named {name!r}. Rename yours.")

    def contenders(
        self, procedure: TableEstimator, fits: list[Fit], workers: int | None
    ) -> list[Contender]:
        """The model, whose `fits` are given by fold, then its parts, then the rivals."""
        found = [self._pool(MODEL, "model", fits)]
        taken = {MODEL, *(rival.name for rival in self.rivals)}
        for name in fits[0].parts:
            shown = f"{name} (member)" if name in taken else name
            found.append(self._pool(shown, "member", [fit.parts[name] for fit in fits]))

        jobs = [
            (rival.estimator or _again(procedure, fit), rival.sample, mask)
            for rival in self.rivals
            for fit, mask in zip(fits, self.folds, strict=True)
        ]
        with task("Comparing with other models", len(jobs)) as advance:
            results = run_fits(lambda job: fit_without(*job, advance, keep=False), jobs, workers)
        for position, rival in enumerate(self.rivals):
            own = results[position * len(fits) : (position + 1) * len(fits)]
            found.append(self._pool(rival.name, rival.role, own))
        others = sum(contender.role != "baseline" for contender in found)
        return [*found[:others], *self.constant, *found[others:]]

    def _pool(self, name: str, role: str, fits: list[Fit]) -> Contender:
        outputs = pooled(fits, self.folds, self.sample)
        return Contender(name, role, outputs, sum(fit.seconds for fit in fits))


def _again(procedure: TableEstimator, fit: Fit) -> TableEstimator:
    """The procedure for an ablation. It keeps that fold's weights or tuning, to be quick."""
    if isinstance(procedure, Blend):
        return clone(procedure).set_params(weights=fit.estimator.member_weights)
    if isinstance(procedure, Stack):
        return clone(procedure).set_params(members=fit.estimator.members_, trials=0, rounds=0)
    return procedure
