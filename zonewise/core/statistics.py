"""The names of the statistics that can be taken over a zone."""

import re
from collections.abc import Sequence

from zonewise.core.errors import InputError, did_you_mean

#: These come from running sums. The others need all of a zone's values at once.
MOMENTS = ("mean", "std", "sum", "count", "min", "max")
_NAMED = (*MOMENTS, "median", "gini", "majority", "shares")


def quantile_of(statistic: str) -> float | None:
    """0.5 for median, 0.9 for p90, and None for a statistic that is no percentile."""
    if statistic == "median":
        return 0.5
    match = re.fullmatch(r"p(\d+(?:\.\d+)?)", statistic)
    return float(match[1]) / 100 if match and float(match[1]) <= 100 else None


def counts_classes(statistics: Sequence[str]) -> bool:
    """Whether the raster must be one of classes, between which a median would invent others."""
    return "shares" in statistics or set(statistics) - {"count"} == {"majority"}


def check_statistics(statistics: str | Sequence[str]) -> list[str]:
    """The statistics in their plain spelling, each once."""
    given = statistics.split(",") if isinstance(statistics, str) else statistics
    names = list(dict.fromkeys(name.strip().lower() for name in given if name.strip()))
    if not names:
        raise InputError(f"No statistic is named. Choose from: {', '.join(_NAMED)}, p0 to p100.")
    for name in names:
        if name not in _NAMED and quantile_of(name) is None:
            raise InputError(
                f"There is no statistic {name!r}. {did_you_mean(name, _NAMED)} "
                "A percentile is written p0 to p100."
            )
    return names
