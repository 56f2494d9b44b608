"""Gas flares taken out of night lights: lone spikes that say nothing of how people live."""

import numpy as np
from numpy.typing import NDArray

from zonewise.core.grid import Window
from zonewise.core.pixels import PixelSource
from zonewise.extract.derived import Derived

#: A flare is at least this bright, in nW/cm²/sr, which few town centres are,
FLARE_RADIANCE = 150.0
#: and outshines the land `_REACH_M` away this many times, which the centre of no city does.
FLARE_CONTRAST = 15.0
_REACH_M = 4000
_LEAST_RINGS, _MOST_RINGS = 4, 40
# A ring around a flare is its glow while it has this share of the peak.
_GLOW_SHARE = 0.004
# Once there is a glow, so are the rings that are this much brighter than the next.
_FADING = 1.3


def without_flares(lights: PixelSource) -> Derived:
    """The lights with each flare and its glow lowered to the level of the land around it."""
    rings = int(np.clip(round(_REACH_M / lights.grid.pixel_m), _LEAST_RINGS, _MOST_RINGS))
    offsets = np.arange(-rings, rings + 1)
    ring_of = np.rint(np.hypot(*np.meshgrid(offsets, offsets))).astype(int)
    margin = 2 * rings

    def compute(radiance: NDArray, _: Window) -> NDArray:
        radiance = np.pad(radiance, rings, constant_values=np.nan)
        bright = np.argwhere(radiance >= FLARE_RADIANCE)
        for row, col in bright[np.argsort(-radiance[tuple(bright.T)], kind="stable")]:
            around = radiance[row - rings : row + rings + 1, col - rings : col + rings + 1]
            if around[rings, rings] >= FLARE_RADIANCE:
                _put_out(around, ring_of, rings)
        edge = margin + rings
        return radiance[None, edge:-edge, edge:-edge]

    return Derived(lights, ["radiance"], compute, margin)


def _put_out(around: NDArray, ring_of: NDArray, rings: int) -> None:
    def level(ring: int) -> float:
        values = around[(ring_of == ring) & ~np.isnan(around)]
        return float(np.median(values)) if len(values) else 0.0

    peak, far = around[rings, rings], level(rings)
    if peak < FLARE_CONTRAST * far:
        return
    glow = max(_GLOW_SHARE * peak, 2 * far)
    clear = next((ring for ring in range(1, rings) if level(ring) <= glow), rings)
    while 1 < clear < rings and level(clear) > _FADING * level(clear + 1):
        clear += 1
    inside = ring_of < clear
    around[inside] = np.minimum(around[inside], level(clear))
