"""The protocol by which a recipe uses a raster source, wherever its pixels are."""

from collections.abc import Sequence
from typing import Any, Protocol

import geopandas as gpd
import xarray as xr

from zonewise.core.pixels import PixelSource
from zonewise.core.store import StageStore


class RasterSource(Protocol):
    """One `[sources.NAME]` table, opened for one season."""

    def check(self, zones: gpd.GeoDataFrame, stats: Sequence[str]) -> list[str]:
        """Size the work in plain sentences without doing it, or raise what would stop it."""

    def cube(self, zones: gpd.GeoDataFrame, stats: Sequence[str], store: StageStore) -> xr.Dataset:
        """The zone cube, as float32. Whatever `store` holds is not computed again."""

    def pixels(self, zones: gpd.GeoDataFrame) -> PixelSource:
        """The composites themselves, on one grid that reaches over the zones."""

    def definition(self) -> dict[str, Any]:
        """What makes features comparable: bands, indices, mask, orbit, grid. Saved with a model."""
