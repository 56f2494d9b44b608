"""Find every problem in a project's inputs before any slow work starts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import geopandas as gpd
import pandas as pd

from zonewise import gee
from zonewise.core.errors import InputError, ZonewiseError, listed
from zonewise.core.files import matching
from zonewise.pipeline.feature_table import zone_attributes
from zonewise.pipeline.job import Job
from zonewise.recipes.project import ProjectLike, load_project

Found = TypeVar("Found")


@dataclass
class Findings:
    """What a check found. It prints as plain text."""

    #: Sentences that size the work, by topic.
    facts: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    #: What would stop a run.
    problems: list[ZonewiseError] = field(default_factory=list)
    _read: dict[str, Any] = field(default_factory=dict, repr=False)

    def attempt(self, step: Callable[[], Found]) -> Found | None:
        try:
            return step()
        except ZonewiseError as problem:
            if str(problem) not in map(str, self.problems):
                self.problems.append(problem)
            return None

    def raise_problems(self) -> None:
        if len({type(problem) for problem in self.problems}) > 1:
            raise InputError("\n".join(map(str, self.problems)))
        if self.problems:
            raise type(self.problems[0])("\n".join(map(str, self.problems)))

    def inputs(self) -> tuple[gpd.GeoDataFrame, pd.DataFrame, pd.Series | None]:
        """The zones, labels and reference that were read, if nothing is wrong."""
        self.raise_problems()
        return self._read["zones"], self._read["labels"], self._read["reference"]

    def __str__(self) -> str:
        lines = [f"{topic}: {' '.join(facts)}" for topic, facts in self.facts.items() if facts]
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])


def check(project: ProjectLike) -> Findings:
    """Read a project's inputs and size its work, computing and writing nothing."""
    job = Job(load_project(project))
    findings = check_job(job)
    findings.attempt(lambda: job.folder.check_free(job.project.locations()))
    return findings


def check_job(job: Job, *, size_remote: bool = True, needs_labels: bool = True) -> Findings:
    """`size_remote` asks Earth Engine too, which a run would only do twice."""
    findings, project = Findings(), job.project
    zones = findings.attempt(job.zones)
    if zones is None:
        for pattern in (p for source in project.sources.values() for p in source.files or ()):
            findings.attempt(lambda: matching(project.dated(pattern)))  # noqa: B023
        return findings
    findings.facts["Zones"] = [f"{len(zones):,} {job.recipe.unit[1]} in {zones.crs.name}."]
    findings.attempt(lambda: zone_attributes(job.study, zones))
    labels = findings.attempt(lambda: job.labels(zones)) if needs_labels else None
    if labels is not None:
        counts = labels["label"].value_counts()
        classes = listed((f"{name} {count:,}" for name, count in counts.items()), 15)
        numeric = pd.api.types.is_numeric_dtype(labels["label"]) and len(counts) > 30
        spread = (
            f"from {counts.index.min():g} to {counts.index.max():g}"
            if numeric
            else f"in {len(counts)} classes: {classes}"
        )
        findings.facts["Labels"] = [f"{len(labels):,} {spread}."]
    reference = findings.attempt(lambda: job.reference(zones))
    findings.attempt(lambda: job.recipe.check_options(job.study))
    for name, source in project.sources.items():
        if size_remote or source.kind == "files":
            facts = findings.attempt(lambda: job.recipe.check(job.study, zones, name))  # noqa: B023
            findings.facts[f"Source {name}"] = facts or []
    if project.earth_engine.export:
        target = project.recipe, project.earth_engine, project.year
        findings.facts["Export"] = findings.attempt(lambda: gee.check_export(*target)) or []
    findings.notes = [*job.study.notes, *job.recipe.missing(job.study)]
    findings._read = {"zones": zones, "labels": labels, "reference": reference}
    return findings
