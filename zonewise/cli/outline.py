"""`zonewise outline`: parcels from imagery."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from zonewise.cli.options import Crs, Layer, Seed, names

commands = typer.Typer()
outline = typer.Typer(
    help="Draw parcels from imagery.", no_args_is_help=True, rich_markup_mode=None
)
commands.add_typer(outline, name="outline")

Imagery = Annotated[
    list[str],
    typer.Argument(help="Rasters, globs or folders; or a project file.", metavar="IMAGERY..."),
]
Source = Annotated[str | None, typer.Option(help="The project file's source. Default: optical.")]
Dataset = Annotated[str | None, typer.Option(help="Gives bands, scale and mask: sentinel-2, ...")]
Bands = Annotated[str | None, typer.Option(help="The bands to use, such as B2,B3,B4,B8.")]
Scale = Annotated[float | None, typer.Option(help="Multiply the stored values by this.")]
Nodata = Annotated[float | None, typer.Option(help="A stored value that means missing.")]
Day = Annotated[
    datetime | None, typer.Option(formats=["%Y-%m-%d"], metavar="DATE", help="Of the season.")
]


@outline.command()
def train(
    imagery: Imagery,
    outlines: Annotated[Path, typer.Option(help="Fields drawn on all or part of the imagery.")],
    out: Annotated[Path, typer.Option(help="The folder for the model.")],
    area: Annotated[
        Path | None,
        typer.Option(help="Ground on which every field is drawn. Default: near them."),
    ] = None,
    edges: Annotated[bool, typer.Option(help="Train the branch that parts neighbours.")] = True,
    steps: Annotated[int | None, typer.Option(min=1, help="The most training steps.")] = None,
    seed: Seed = 0,
    source: Source = None,
    dataset: Dataset = None,
    bands: Bands = None,
    scale: Scale = None,
    nodata: Nodata = None,
    start: Day = None,
    end: Day = None,
    layer: Layer = None,
    crs: Crs = None,
) -> None:
    """Train a network on fields that you have drawn. Needs the `deep` extra."""
    from zonewise.core.zones import read_zones
    from zonewise.pipeline.outline import train_outlines

    fields = read_zones(outlines, layer=layer, crs=crs)
    reading = _reading(source, dataset, bands, scale, nodata, start, end)
    facts = train_outlines(
        imagery, fields, out, area=area, edges=edges, steps=steps, seed=seed, **reading
    ).facts
    typer.echo(f"Trained on {facts['outlines']:,} outlines for {facts['steps']:,} steps: {out}")
    if (accuracy := facts["validation_accuracy"]) is None:
        typer.echo("The labelled ground is too small to hold any out, so there is no score.")
    else:
        typer.echo(
            f"Field or not is right on {accuracy:.1%} of the ground kept for early stopping."
        )


@outline.command()
def predict(
    imagery: Imagery,
    output: Annotated[Path, typer.Option("-o", "--output", help="The parcels, as a .gpkg file.")],
    model: Annotated[
        Path | None,
        typer.Option(help="A folder from `outline train`. Default: the rougher, classical way."),
    ] = None,
    area: Annotated[Path | None, typer.Option(help="Polygons within which to look.")] = None,
    edge_threshold: Annotated[
        float | None, typer.Option(min=0, max=1, help="Lower gives more, smaller parcels.")
    ] = None,
    min_area_ha: Annotated[float | None, typer.Option(min=0, help="The smallest parcel.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the output.")] = False,
    source: Source = None,
    dataset: Dataset = None,
    bands: Bands = None,
    scale: Scale = None,
    nodata: Nodata = None,
    start: Day = None,
    end: Day = None,
) -> None:
    """Outline the fields, as parcels for `zonewise run`."""
    from zonewise.pipeline.outline import predict_outlines

    parcels = predict_outlines(
        imagery,
        output,
        model=model,
        area=area,
        edge_threshold=edge_threshold,
        min_area_ha=min_area_ha,
        overwrite=overwrite,
        **_reading(source, dataset, bands, scale, nodata, start, end),
    )
    total, median = parcels["area_ha"].agg(["sum", "median"])
    typer.echo(f"{len(parcels):,} parcels of {total:,.0f} ha, median {median:.2f} ha: {output}")
    if model is None:
        typer.echo(
            "This classical segmentation is the rougher way: woods and villages get parcels too. "
            "For better ones, draw some fields and use `zonewise outline train`."
        )


def _reading(
    source: str | None,
    dataset: str | None,
    bands: str | None,
    scale: float | None,
    nodata: float | None,
    start: datetime | None,
    end: datetime | None,
) -> dict[str, Any]:
    given = {"source": source, "dataset": dataset, "scale": scale, "nodata": nodata}
    return given | {
        "bands": names(bands),
        "start": start and start.date(),
        "end": end and end.date(),
    }
