"""The key of a whole run, by which a second call knows that there is nothing to do."""

from datetime import date, timedelta
from typing import Any

from zonewise.core.errors import InputError
from zonewise.core.fingerprints import fingerprints
from zonewise.core.store import code_version, stage_key
from zonewise.recipes.project import Project

# Until this long after a season, Earth Engine may still be adding its images.
_SETTLED = timedelta(days=100)


def run_key(project: Project, *more: Any) -> str | None:
    """A key of the settings, the files and the code; None if a change could go unnoticed."""
    remote = [source for source in project.sources.values() if source.kind == "earth-engine"]
    recent = project.season is None or project.season.end + _SETTLED > date.today()
    if any(source.asset is not None for source in remote) or (remote and recent):
        return None
    locations = [*project.locations(), *_files_among(project.features, project)]
    if not all(isinstance(location, str) for location in locations):
        return None
    try:
        files = [fingerprints(location) for location in locations]
    except InputError:
        return None
    has_years = project.zones.year or (project.labels and project.labels.year)
    if has_years and "{year}" in repr(project.sources):
        return None  # The files of the other years are known only once the labels are read.
    settings = project.model_dump(exclude={"earth_engine"})
    return stage_key(code_version(("",)), settings, files, *more)


def _files_among(value: Any, project: Project) -> list[str]:
    """A recipe's own settings may name files too."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [path for item in items for path in _files_among(item, project)]
    is_file = isinstance(value, str) and len(value) < 250 and (project.folder / value).is_file()
    return [str(project.folder / value)] if is_file else []
