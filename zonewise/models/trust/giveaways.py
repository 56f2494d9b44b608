"""Columns that alone predict the label almost perfectly."""

import numpy as np
import pandas as pd

_MOST_ROWS = 3000
_FEWEST_ROWS = 12
#: One row predicting another errs twice as often as the best rule would.
_ALMOST_PERFECT = 0.93


def find_giveaways(features: pd.DataFrame, labels: pd.Series, classes: bool = True) -> pd.Series:
    """The columns that may be giving the answer away, with their scores, highest first.

    Rows are sorted by one column, and each is predicted by whichever row beside it is nearer in
    value. That finds codes, names, rescaled copies, and gaps that follow the label. The score is
    kappa for `classes`, and otherwise R² on the labels' ranks; 0.93 or more is reported, unless
    the labels are so few that some column could reach it by luck.
    """
    # The shuffle also breaks ties, which would otherwise follow a table sorted by its label.
    rows = np.random.default_rng(0).permutation(len(labels))[:_MOST_ROWS]
    chosen = labels.iloc[rows]
    target = pd.factorize(chosen)[0] if classes else chosen.rank().to_numpy()
    counts = np.bincount(target) if classes else None
    # A class of one cannot be predicted by any other row.
    kept = np.ones(len(rows), bool) if counts is None else counts[target] > 1
    rows, target = rows[kept], target[kept]
    if len(rows) < _FEWEST_ROWS or np.ptp(target) == 0:
        return pd.Series(dtype=float)
    by_chance = 1 - ((np.bincount(target) / len(rows)) ** 2).sum() if classes else target.var()
    # About 0.6 pairs of neighbours for each row must all agree.
    if classes and features.shape[1] * (1 - by_chance) ** (0.6 * len(rows)) > 0.01:
        return pd.Series(dtype=float)
    scores = {}
    for name, column in features.iloc[rows].items():
        guess = target[_nearest_rows(column)]
        misfit = (guess != target).mean() if classes else ((guess - target) ** 2).mean()
        scores[str(name)] = 1 - misfit / by_chance
    found = pd.Series(scores, dtype=float).sort_values(ascending=False, kind="stable")
    return found[found >= _ALMOST_PERFECT]


def _nearest_rows(column: pd.Series) -> np.ndarray:
    numbers = column.dtype.kind in "iufb"
    values = column.to_numpy(float, na_value=np.nan) if numbers else pd.factorize(column)[0]
    values = np.nan_to_num(values, nan=1e300, posinf=1e300, neginf=-1e300)
    order = np.argsort(values, kind="stable")
    gaps = np.diff(values[order], prepend=-np.inf, append=np.inf)
    nearest = np.empty(len(order), np.intp)
    nearest[order] = order[np.arange(len(order)) + np.where(gaps[:-1] <= gaps[1:], -1, 1)]
    return nearest
