"""`zonewise remap`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import zonewise
from zonewise.cli import options
from zonewise.cli.console import show_result
from zonewise.core.errors import ZonewiseError

commands = typer.Typer()


@commands.command()
def remap(
    year: Annotated[str, typer.Option(help="The year in which the season starts, or latest.")],
    project: options.ProjectFile = options.DEFAULT_PROJECT,
    labels: Annotated[
        Path | None, typer.Option(help="That year's labels, to score the model on.")
    ] = None,
    retrain: Annotated[
        bool, typer.Option("--retrain", help="Then train on all years' labels.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print only a summary, as JSON.")] = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Map another year with the saved model.

    Exits with 3 if the imagery is not there yet, 4 for too much cloud, 5 for drift, and 6 if
    another run is under way.
    """
    try:
        result = zonewise.remap(
            project, year, labels=labels, retrain=retrain, workers=workers, scheduler=scheduler
        )
    except ZonewiseError as error:
        if as_json:
            _print_summary(getattr(error, "result", None), error)
        raise
    if as_json:
        _print_summary(result, None)
    else:
        show_result(result)


def _print_summary(result: Any, error: ZonewiseError | None) -> None:
    summary: dict[str, Any] = {
        "exit_status": error.exit_status if error else 0,
        "error": str(error) if error else None,
    }
    if result is not None:
        summary |= json.loads((result.folder / "summary.json").read_text(encoding="utf-8"))
        assets = {kind: getattr(result.exported, kind, None) for kind in ("table", "image")}
        summary |= {"folder": str(result.folder), "unchanged": result.unchanged, "assets": assets}
    typer.echo(json.dumps(summary))
