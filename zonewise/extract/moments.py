"""Weighted count, mean, spread and extremes, gathered window by window."""

from collections.abc import Sequence

import numpy as np
from numba import njit
from numpy.typing import NDArray

from zonewise.extract.coverage import Coverage

_WEIGHT, _MEAN, _SQUARES, _LOW, _HIGH = range(5)
# Sums may be reordered, which lets them use vector instructions. NaN keeps its meaning.
_REORDER = {"reassoc", "contract", "nsz"}


class Moments:
    """Running statistics over (period, zone, layer)."""

    def __init__(self, periods: int, zones: int, layers: int, statistics: Sequence[str]) -> None:
        self._fields = 5 if {"min", "max"} & set(statistics) else 3
        self._totals = np.zeros((periods, self._fields, zones, layers))

    def measure(self, layers: NDArray, coverage: Coverage) -> NDArray:
        """One window's part, from `layers` over (layer, flattened pixel). Safe on any thread."""
        part = np.empty((self._fields, len(coverage.zones), len(layers)))
        _spread(layers, coverage.starts, coverage.cells, coverage.weights, part)
        if self._fields > _LOW:
            _extremes(layers, coverage.starts, coverage.cells, part)
        return part

    def add(self, period: int, zones: NDArray, first_layer: int, part: NDArray) -> None:
        _merge(self._totals[period], zones, first_layer, part)

    def statistic(self, name: str) -> NDArray[np.float64]:
        """The finished values over (zone, period, layer)."""
        totals = self._totals.transpose(1, 2, 0, 3)
        weight = totals[_WEIGHT]
        values = np.full(weight.shape, np.nan)
        seen = weight > 0
        if name == "count":
            values[:] = weight
        elif name == "sum":
            np.multiply(totals[_MEAN], weight, out=values, where=seen)
        elif name == "std":
            np.sqrt(np.divide(totals[_SQUARES], weight, out=values, where=seen), out=values)
        else:
            np.copyto(values, totals[{"mean": _MEAN, "min": _LOW, "max": _HIGH}[name]], where=seen)
        return values


@njit(cache=True, nogil=True, fastmath=_REORDER, error_model="numpy")
def _spread(
    layers: NDArray, starts: NDArray, cells: NDArray, weights: NDArray, part: NDArray
) -> None:
    for layer in range(len(layers)):
        values = layers[layer]
        for zone in range(len(starts) - 1):
            start, stop = starts[zone], starts[zone + 1]
            while start < stop and np.isnan(values[cells[start]]):
                start += 1
            # Sums are taken about one of the zone's own values, or a small spread would be lost.
            centre = values[cells[(start + stop) // 2]] if start < stop else 0.0
            if np.isnan(centre):
                centre = values[cells[start]]
            total = first = second = 0.0
            for i in range(np.uint64(start), np.uint64(stop)):
                step, weight = values[cells[i]] - centre, weights[i]
                missing = np.isnan(step)
                weight = 0.0 if missing else weight
                step = 0.0 if missing else step
                total += weight
                first += weight * step
                second += weight * step * step
            shift = first / total
            part[_WEIGHT, zone, layer] = total
            part[_MEAN, zone, layer] = centre + shift
            part[_SQUARES, zone, layer] = max(second - first * shift, 0.0)


@njit(cache=True, nogil=True)
def _extremes(layers: NDArray, starts: NDArray, cells: NDArray, part: NDArray) -> None:
    for layer in range(len(layers)):
        values = layers[layer]
        for zone in range(len(starts) - 1):
            low, high = np.inf, -np.inf
            for i in range(np.uint64(starts[zone]), np.uint64(starts[zone + 1])):
                value = values[cells[i]]
                low = value if value < low else low
                high = value if value > high else high
            part[_LOW, zone, layer], part[_HIGH, zone, layer] = low, high


@njit(cache=True, nogil=True, error_model="numpy")
def _merge(totals: NDArray, zones: NDArray, first_layer: int, part: NDArray) -> None:
    """Chan's rule for joining two sets' means and sums of squares."""
    for number in range(len(zones)):
        zone = zones[number]
        for own in range(part.shape[2]):
            layer = first_layer + own
            added, before = part[_WEIGHT, number, own], totals[_WEIGHT, zone, layer]
            if added == 0:
                continue
            if before == 0:
                for field in range(len(part)):
                    totals[field, zone, layer] = part[field, number, own]
                continue
            gap = part[_MEAN, number, own] - totals[_MEAN, zone, layer]
            share = added / (before + added)
            totals[_WEIGHT, zone, layer] += added
            totals[_MEAN, zone, layer] += gap * share
            totals[_SQUARES, zone, layer] += (
                part[_SQUARES, number, own] + gap * gap * before * share
            )
            if len(part) > _LOW:
                totals[_LOW, zone, layer] = min(totals[_LOW, zone, layer], part[_LOW, number, own])
                totals[_HIGH, zone, layer] = max(
                    totals[_HIGH, zone, layer], part[_HIGH, number, own]
                )
