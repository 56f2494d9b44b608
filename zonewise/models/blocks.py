"""Spatial blocks for validation, sized from how far labels resemble their neighbours."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

#: Points closer than this are one place, such as one parcel in several years.
SAME_PLACE_M = 1.0
#: Blocks stop growing when fewer than this many would be left.
FEWEST_BLOCKS = 40
#: Labels count as unrelated once their likeness has fallen to this share of the nearest pairs'.
FADED = 0.2
_NEIGHBOURS = 16


class Blocks(NamedTuple):
    """The block of each row, and the side of the grid's cells."""

    groups: np.ndarray
    size_m: float


def spatial_blocks(
    xy: np.ndarray, target: np.ndarray, classes: bool, size_m: float | None = None
) -> Blocks:
    """Group rows into blocks that validation keeps whole.

    The side of a block is the distance at which labels stop resembling each other, or less
    where that would leave few blocks. A grid alone would cut some tight clusters in two, so
    close points are first linked into clusters, and a cluster goes whole to the cell of its centre.

    Parameters
    ----------
    xy
        Coordinates in metres, (rows, 2).
    target
        Class codes if `classes`, or else numbers.
    size_m
        The side to use in place of the chosen one.
    """
    place_of_row = places_of(xy)
    places = _centres(xy, place_of_row)
    if len(places) < 3:
        return Blocks(place_of_row, size_m or SAME_PLACE_M)
    distances, neighbours = KDTree(places).query(places, min(_NEIGHBOURS + 1, len(places)))
    distances, neighbours = distances[:, 1:], neighbours[:, 1:]
    fewest = min(FEWEST_BLOCKS, max(len(places) // 2, min(len(places), 5)))

    if size_m is None:
        first_rows = np.unique(place_of_row, return_index=True)[1]
        reach = _likeness_range(places, target[first_rows], classes, distances, neighbours)
        size = max(reach, 2 * float(np.median(distances[:, 0])))
    else:
        size = size_m
    cluster = _clusters(distances, neighbours, size, fewest)
    centres = _centres(places, cluster)
    largest = max(np.bincount(cluster).max(), len(places) / 10)
    while True:
        cells = np.floor((centres - centres.min(axis=0)) / size)
        block = _numbered(cells)[cluster]
        counts = np.bincount(block)
        enough = len(counts) >= min(fewest, len(centres)) and counts.max() <= largest
        if size_m is not None or enough or size <= SAME_PLACE_M:
            return Blocks(block[place_of_row], size)
        size /= 1.2


def places_of(xy: np.ndarray) -> np.ndarray:
    """A number for each row, shared by the rows of one place."""
    cell = _numbered(np.round(xy / SAME_PLACE_M * 2))
    pairs = KDTree(_centres(xy, cell)).query_pairs(SAME_PLACE_M, output_type="ndarray")
    return _components(cell.max() + 1, pairs[:, 0], pairs[:, 1])[cell]


def _numbered(cells: np.ndarray) -> np.ndarray:
    return np.unique(cells[:, 0] + 1j * cells[:, 1], return_inverse=True)[1]


def _centres(xy: np.ndarray, group: np.ndarray) -> np.ndarray:
    sums = np.column_stack([np.bincount(group, axis) for axis in xy.T])
    return sums / np.bincount(group)[:, None]


def _components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return connected_components(links, directed=False)[1]


def _clusters(
    distances: np.ndarray, neighbours: np.ndarray, link_m: float, fewest: int
) -> np.ndarray:
    """Link neighbours within `link_m`, or within less where the links would chain too far.

    A cluster that no neighbour list leads out of stands apart from all others, and stays whole
    even when it is large, so long as there are enough such clusters to make folds.
    """
    count = len(distances)
    rows = np.broadcast_to(np.arange(count)[:, None], distances.shape)
    while True:
        near = distances <= link_m
        cluster = _components(count, rows[near], neighbours[near])
        sizes = np.bincount(cluster)
        apart = distances[~near].min(initial=np.inf) > 2 * distances[near].max(initial=0)
        if apart and len(sizes) >= 8 and sizes.max() <= count / 4:
            return cluster
        if len(sizes) >= fewest and sizes.max() <= max(count / 15, 2):
            return cluster
        link_m /= 1.3


def _likeness_range(
    places: np.ndarray,
    target: np.ndarray,
    classes: bool,
    distances: np.ndarray,
    neighbours: np.ndarray,
) -> float:
    """The distance at which the labels' correlogram fades; 0 if neighbours are not alike."""
    # Near pairs come from the neighbour lists and far ones from a draw, so work stays linear.
    count = len(places)
    drawn = np.random.default_rng(0).integers(count, size=(2, min(count**2, 200_000)))
    first = np.concatenate([np.repeat(np.arange(count), neighbours.shape[1]), drawn[0]])
    second = np.concatenate([neighbours.ravel(), drawn[1]])
    first, second = first[first != second], second[first != second]
    apart_m = np.hypot(*(places[first] - places[second]).T)
    if classes:
        unlike = (target[first] != target[second]).astype(float)
        sill = 1 - np.sum((np.bincount(target) / count) ** 2)
    else:
        unlike, sill = (target[first] - target[second]) ** 2 / 2, target.var()
    if sill == 0:
        return 0.0

    nearest_m = float(np.median(distances[:, 0]))
    ring = np.ceil(2 * np.log2(np.maximum(apart_m / nearest_m, 1))).astype(int)
    pairs = np.bincount(ring)
    rings = np.flatnonzero(pairs >= min(30, pairs[0]))
    likeness = 1 - np.bincount(ring, unlike)[rings] / pairs[rings] / sill
    if likeness[0] < 0.1:
        return 0.0
    faded = rings[likeness < FADED * likeness[0]]
    return nearest_m * 2 ** ((faded[0] if len(faded) else rings[-1]) / 2)
