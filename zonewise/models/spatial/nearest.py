"""The nearest samples of map cells, which come in runs of near neighbours."""

import numba
import numpy as np
from scipy.spatial import KDTree

_RUN = 16


def nearest_samples(tree: KDTree, xy: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """What ``tree.query`` gives, several times faster where rows lie near the rows beside them.

    The middle row of each run asks for more samples than it needs. Another row's answer is among
    those if the circle that holds it lies inside the circle that holds them.
    """
    middles = xy[np.minimum(np.arange(0, len(xy), _RUN) + _RUN // 2, len(xy) - 1)]
    reach, pool = tree.query(middles, np.arange(1, min(2 * count + 6, tree.n) + 1))
    limit = reach[:, -1] if pool.shape[1] < tree.n else np.full(len(pool), np.inf)
    distances, samples, settled = _from_pools(xy, tree.data, middles, pool, limit, count)
    if not settled.all():
        distances[~settled], samples[~settled] = tree.query(xy[~settled], np.arange(1, count + 1))
    return distances, samples


@numba.njit(cache=True, nogil=True)
def _from_pools(
    xy: np.ndarray,
    places: np.ndarray,
    middles: np.ndarray,
    pools: np.ndarray,
    limits: np.ndarray,
    count: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    distances, samples = np.empty((len(xy), count)), np.empty((len(xy), count), np.int64)
    settled, squared = np.empty(len(xy), np.bool_), np.empty(pools.shape[1])
    for row in range(len(xy)):
        run, x, y = row // _RUN, xy[row, 0], xy[row, 1]
        # The pool stays in the last row's order, so the insertion sort has little to do.
        for at in range(pools.shape[1]):
            sample = pools[run, at]
            own = (places[sample, 0] - x) ** 2 + (places[sample, 1] - y) ** 2
            while at and (squared[at - 1], pools[run, at - 1]) > (own, sample):
                squared[at], pools[run, at] = squared[at - 1], pools[run, at - 1]
                at -= 1
            squared[at], pools[run, at] = own, sample
        for at in range(count):
            distances[row, at], samples[row, at] = np.sqrt(squared[at]), pools[run, at]
        off_middle = np.sqrt((x - middles[run, 0]) ** 2 + (y - middles[run, 1]) ** 2)
        settled[row] = distances[row, count - 1] + off_middle < limits[run]
    return distances, samples, settled
