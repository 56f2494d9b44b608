"""A regression forest as flat arrays, which no release of scikit-learn can change."""

from typing import NamedTuple

import numba
import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor

#: A tree sees at most this many rows, so that time and size stop growing with the samples.
_MOST_ROWS = 6000
_LANES = 8


class Trees(NamedTuple):
    """Every tree's nodes in a row. A leaf is its own child."""

    roots: np.ndarray
    column: np.ndarray
    threshold: np.ndarray
    children: np.ndarray
    value: np.ndarray

    def predict(self, matrix: np.ndarray) -> np.ndarray:
        return _mean_of_leaves(np.ascontiguousarray(matrix, np.float32), *self)


def grow(
    matrix: np.ndarray, target: np.ndarray, count: int, randomised: bool, bagged: bool, seed: int
) -> tuple[Trees, np.ndarray]:
    """A forest that tries a third of the columns at each split, and its out-of-bag predictions.

    `randomised` draws each threshold (Geurts et al. 2006) where Breiman's forest searches for it.
    A row that every tree saw, as all do unless `bagged`, has NaN out of bag.
    """
    matrix, random = np.asfortranarray(matrix, np.float32), np.random.RandomState(seed)
    rows = len(target)
    tree = DecisionTreeRegressor(
        splitter="random" if randomised else "best",
        max_features=max(1, matrix.shape[1] // 3),
        min_samples_leaf=int(np.clip(rows // 1000, 1, 3)),
        random_state=random,
    )
    parts, totals, votes, first = [], np.zeros(rows), np.zeros(rows), 0
    with config_context(skip_parameter_validation=True):
        for _ in range(count):
            weights = np.ones(rows)
            if bagged or rows > _MOST_ROWS:
                drawn = random.randint(rows, size=min(rows, _MOST_ROWS))
                weights = np.bincount(drawn, minlength=rows).astype(float)
            nodes = tree.fit(matrix, target, weights, check_input=False).tree_
            if bagged:
                totals += nodes.predict(matrix)[:, 0] * (weights == 0)
                votes += weights == 0
            children = np.column_stack([nodes.children_left, nodes.children_right])
            children = np.where(children < 0, np.arange(len(children))[:, None], children) + first
            parts.append(([first], nodes.feature.clip(0), nodes.threshold, children, nodes.value))
            first += len(children)
    roots, column, threshold, children, value = map(np.concatenate, zip(*parts, strict=True))
    # Rounded down, a threshold parts float32 values exactly as it did.
    rounded = threshold.astype(np.float32)
    rounded = np.where(rounded > threshold, np.nextafter(rounded, np.float32(-np.inf)), rounded)
    links = (array.astype(np.uint32) for array in (roots, column, children))
    trees = Trees(next(links), next(links), rounded, next(links), value.ravel())
    return trees, totals / np.where(votes > 0, votes, np.nan)


@numba.njit(cache=True, nogil=True)
def _mean_of_leaves(
    matrix: np.ndarray,
    roots: np.ndarray,
    column: np.ndarray,
    threshold: np.ndarray,
    children: np.ndarray,
    value: np.ndarray,
) -> np.ndarray:
    count = len(matrix)
    totals, nodes = np.zeros(count + _LANES), np.empty(_LANES, np.uint32)
    for block in range(0, count, 2048):
        for root in roots:
            # Several rows go down side by side, so that none waits for another's memory.
            for first in range(block, min(block + 2048, count), _LANES):
                nodes[:] = root
                moved = True
                while moved:
                    moved = False
                    for lane in range(_LANES):
                        node, row = nodes[lane], np.uint64(min(first + lane, count - 1))
                        side = np.uint32(matrix[row, column[node]] > threshold[node])
                        nodes[lane] = children[node, side]
                        moved |= nodes[lane] != node
                for lane in range(_LANES):
                    totals[first + lane] += value[nodes[lane]]
    return totals[:count] / len(roots)
