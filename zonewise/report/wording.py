"""Numbers and lists as the report writes them."""

import math
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

MISSING = "–"
#: Each score's name and format.
SCORES: dict[str, tuple[str, str | None]] = {
    "accuracy": ("Accuracy", ".1%"),
    "macro_f1": ("Macro-F1", ".3f"),
    "kappa": ("Kappa", ".3f"),
    "r2": ("R²", ".3f"),
    "rmse": ("RMSE", None),
    "mae": ("MAE", None),
    "ccc": ("Concordance", ".3f"),
}


def show(value: Any, spec: str | None = None) -> str:
    """One value as text. `spec` is a format specification, such as ".1%", for numbers."""
    if isinstance(value, list | tuple):
        return ", ".join(show(item, spec) for item in value)
    if value is None or pd.isna(value) is True:
        return MISSING
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, Real):
        return str(value)
    if spec is None:
        whole = isinstance(value, Integral) or 99.95 <= abs(float(value)) < math.inf
        spec = ",.0f" if whole else ".3g"
    return format(value, spec).replace("-", "−")


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """As in "1 zone" and "1,200 zones"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def in_words(items: Iterable[object], most: int = 4) -> str:
    """As in "a, b and c" and "a, b, c, d and 3 more"."""
    texts = [str(item) for item in items]
    if len(texts) > most:
        texts = [*texts[:most], f"{len(texts) - most:,} more"]
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def share(part: float) -> str:
    """A whole percentage that never rounds some to none, nor most to all."""
    if 0 < part < 0.005:
        return "under 1%"
    return "over 99%" if 0.995 <= part < 1 else f"{part:.0%}"


def score(name: str, value: float | None, interval: Sequence[float | None] | None = None) -> str:
    """A score as it is usually written, with its interval in brackets."""
    spec = SCORES[name][1]
    if not interval or None in interval:
        return show(value, spec)
    return f"{show(value, spec)} ({show(interval[0], spec)} to {show(interval[1], spec)})"
