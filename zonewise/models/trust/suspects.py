"""Labels that the rest of the data speak against. None is ever changed."""

from typing import Any

import numpy as np
import pandas as pd

#: A label is called suspect if another class is this many times likelier.
_ODDS = 10
#: A number is called suspect if it is this many half-widths of its interval from the prediction.
_HALF_WIDTHS = 2


def suspect_classes(
    probabilities: np.ndarray, codes: np.ndarray, classes: list[Any], index: pd.Index
) -> pd.DataFrame:
    """All labels, ranked by the out-of-fold odds of the likeliest other class against them."""
    rows, names = np.arange(len(codes)), pd.Series(classes).array
    own, others = probabilities[rows, codes], probabilities.copy()
    others[rows, codes] = -1
    odds = others.max(axis=1) / np.maximum(own, 1e-300)
    table = pd.DataFrame(
        {
            "label": names.take(codes),
            "likelier": names.take(others.argmax(axis=1)),
            "label_probability": own,
            "likelier_probability": others.max(axis=1),
        },
        index,
    )
    return _ranked(table, odds, _ODDS)


def suspect_numbers(zones: pd.DataFrame) -> pd.DataFrame:
    """All labels, ranked by their out-of-fold error in half-widths of their intervals."""
    errors = (zones["label"] - zones["predicted"]).abs() / (zones["upper"] - zones["predicted"])
    table = zones[["label", "predicted", "lower", "upper"]]
    return _ranked(table, errors.fillna(0).to_numpy(), _HALF_WIDTHS)


def _ranked(table: pd.DataFrame, scores: np.ndarray, limit: float) -> pd.DataFrame:
    ranked = table.assign(suspect=scores >= limit).iloc[np.argsort(-scores, kind="stable")]
    ranked.insert(0, "rank", np.arange(1, len(ranked) + 1))
    return ranked
