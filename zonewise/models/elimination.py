"""Recursive elimination of features, as in Xie et al. (2025)."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from zonewise.models.base import TableEstimator
from zonewise.models.folds import FOLDS, inner_folds
from zonewise.models.jobs import Sample, fit_without, run_all
from zonewise.models.labels import guess_task
from zonewise.models.learner import make_learner

#: The paper's ranking model. The other values are LightGBM's own defaults.
RANKER = {
    "n_estimators": 500,
    "num_leaves": 30,
    "learning_rate": 0.05,
    "subsample": 0.8,
    "subsample_freq": 1,
    "colsample_bytree": 1.0,
    "max_bin": 255,
    "extra_trees": False,
    "reg_lambda": 0.0,
}
#: Rounds that each drop 5% of the columns.
PAPER_ROUNDS = 20


class RecursiveElimination(TransformerMixin, TableEstimator):
    """Keep the number of columns that scores best in inner folds, dropping the least used first.

    LightGBM's gain ranks the columns anew in each round. Every inner fold does its own
    elimination, so the curve is not flattered by a ranking that saw the held-out rows.

    Parameters
    ----------
    rounds
        Rounds of equal size from all columns down to few; by default 20, of 5% each.
    trees
        The most trees of the ranking model.
    task
        "classes", scored by accuracy, "numbers", scored by squared error, or "auto".

    Attributes
    ----------
    selected_
        The columns kept. A text column counts as its indicators, such as "soil=clay".
    curve_
        The held-out score for each number of columns.
    """

    def __init__(
        self,
        *,
        rounds: int | None = None,
        trees: int | None = None,
        task: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.rounds = rounds
        self.trees = trees
        self.task = task
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _wants_classes(self, y: np.ndarray) -> bool:
        return (guess_task(pd.Series(y)) if self.task == "auto" else self.task) == "classes"

    def _fit(self, table: pd.DataFrame, target: np.ndarray, groups: np.ndarray) -> None:
        sample = Sample(table, target, groups, self._width)
        steps = PAPER_ROUNDS if self.rounds is None else self.rounds + 1
        shares = np.arange(steps, 0, -1) / steps
        sizes = list(dict.fromkeys(np.ceil(shares * table.shape[1]).astype(int).tolist()))
        masks = inner_folds(target, self._has_classes, groups, FOLDS, self.seed_)
        self.selected_: list[str] = list(table.columns)
        self.curve_: dict[int, float] = {}
        if len(sizes) == 1 or not masks:
            return
        workers = self._workers(self.n_jobs)
        totals = run_all(lambda mask: self._eliminate(sample, mask, sizes)[1], masks, workers)
        curve = np.sum(totals, axis=0) / len(target)
        self.curve_ = dict(zip(sizes, curve.tolist(), strict=True))
        fewest_best = len(sizes) - int(np.argmax(curve[::-1]))
        everything = np.zeros(len(target), bool)
        self.selected_ = self._eliminate(sample, everything, sizes[:fewest_best])[0]

    def _eliminate(
        self, sample: Sample, held_out: np.ndarray, sizes: list[int]
    ) -> tuple[list[str], list[float]]:
        """The columns left at the last size, and the held-out rows' total score at each size."""
        columns, truth = sample.table.columns, sample.target[held_out]
        gains, totals = np.zeros(len(columns)), []
        for size in sizes:
            columns = columns[np.sort(np.argsort(-gains, kind="stable")[:size])]
            ranker = make_learner(
                self._has_classes,
                "lightgbm",
                params=RANKER,
                trees=self.trees,
                random_state=self.seed_,
            )
            fit = fit_without(ranker, sample._replace(table=sample.table[columns]), held_out)
            form = fit.estimator.form_
            gains = form.booster.feature_importance("gain") if form else np.zeros(size)
            if self._has_classes:
                totals.append(np.sum(fit.held_out.argmax(axis=1) == truth))
            else:
                totals.append(-np.sum((fit.held_out[:, 0] - truth) ** 2))
        return list(columns), totals

    def _outputs(self, table: pd.DataFrame) -> np.ndarray:
        return np.array(table[self.selected_])

    def transform(self, X: Any) -> np.ndarray:
        """The selected columns of `X`, as float32."""
        return self.outputs(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the selected columns."""
        return np.array(self.selected_, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
