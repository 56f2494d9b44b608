"""The mean of a raster within a radius of some of its cells."""

import numba
import numpy as np

from zonewise.core.geometry import WGS84, transformer
from zonewise.core.grid import Grid


def cell_sizes_m(grid: Grid) -> np.ndarray:
    """The width and height on the ground of each row's cells, (rows, 2)."""
    rows, middle = np.arange(grid.height) + 0.5, np.full(grid.height, grid.width / 2)

    def lonlat(across: float, down: float) -> tuple[np.ndarray, np.ndarray]:
        return transformer(grid.crs, WGS84).transform(*grid.to_world(middle + across, rows + down))

    distance = WGS84.get_geod().inv  # type: ignore[union-attr]
    sides = [distance(*lonlat(-x, -y), *lonlat(x, y))[2] for x, y in ((0.5, 0), (0, 0.5))]
    sizes = np.column_stack(sides)
    if grid.crs.is_geographic:
        return sizes
    # A map's own metres are kept where they are nearly true, so 200 m is five cells of 40 m.
    t, unit = grid.transform, grid.crs.axis_info[0].unit_conversion_factor
    nominal = unit * np.array([np.hypot(t.a, t.d), np.hypot(t.b, t.e)])
    return np.where(np.abs(sizes / nominal - 1) < 0.01, nominal, sizes)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def disc_means(
    layer: np.ndarray, rows: np.ndarray, cols: np.ndarray, sizes: np.ndarray, radii: np.ndarray
) -> np.ndarray:
    """For each radius and cell, the mean of the valid cells whose centres are within it.

    `layer` reaches at least that far past the cells. `sizes` has the cell size of each of its rows.
    """
    height, width = layer.shape
    running = np.zeros((height, width + 1, 2))
    for row in range(height):
        for col in range(width):
            value = layer[row, col]
            running[row, col + 1, 0] = running[row, col, 0] + (value if value == value else 0.0)
            running[row, col + 1, 1] = running[row, col, 1] + (value == value)
    means = np.empty((len(radii), len(rows)), np.float32)
    for number, radius in enumerate(radii * (1 + 1e-9)):
        last_row, reach, half = -1, 0, np.empty(0, np.int64)
        for cell in range(len(rows)):
            row, col = rows[cell], cols[cell]
            if row != last_row:
                last_row, reach = row, int(radius / sizes[row, 1])
                north = np.arange(-reach, reach + 1) * sizes[row, 1]
                half = (np.sqrt(radius**2 - north**2) / sizes[row, 0]).astype(np.int64)
            total, count = 0.0, 0.0
            for step in range(2 * reach + 1):
                at = row - reach + step
                west, east = max(col - half[step], 0), min(col + half[step] + 1, width)
                total += running[at, east, 0] - running[at, west, 0]
                count += running[at, east, 1] - running[at, west, 1]
            means[number, cell] = total / count
    return means
