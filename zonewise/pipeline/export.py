"""A run's map written to Earth Engine."""

from typing import Any

from zonewise import gee
from zonewise.pipeline.result import Result
from zonewise.recipes.project import Project


def export_result(result: Result, project: Project) -> Any:
    """Export the map as assets named for the project and the year, and wait for them."""
    settings, year = project.earth_engine, result.about.get("year")
    name = settings.name or project.recipe
    if result.map_path.suffix == ".tif":
        return gee.export_raster(result.map_path, name, settings, year=year)
    classes = result.about["task"] == "classes"
    return gee.export_map(result.map, name, settings, year=year, classes=classes)
