"""`zoo sample`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import zoo
from zoo.cli.printing import echo_on_rank_zero
from zoo.models import defaults

app = typer.Typer()


@app.command("sample")
def sample_map(
    run_directory: Annotated[Path, Argument(metavar="DIR", help="A run directory written by `zoo fit`.")],
    out: Annotated[Path, Option(help="A new .gpkg, .geojson or .csv file.")],
    count: Annotated[int, Option(min=1, help="The number of points.")] = defaults.SAMPLE_COUNT,
    map_path: Annotated[
        Path | None, Option("--map", help="A finished map from `zoo predict`. Defaults to map.tif in DIR.")
    ] = None,
    min_per_class: Annotated[
        int | None,
        Option(min=2, help="The fewest points in a map class. Defaults to half of an equal share, up to 50."),
    ] = None,
    buffer: Annotated[
        int, Option(min=0, help="Draw no point within this many pixels of a training pixel.")
    ] = defaults.SAMPLE_BUFFER,
    seed: Annotated[int | None, Option(min=0, help="Defaults to the lowest that no sample of DIR has used.")] = None,
) -> None:
    """Draw a stratified random sample of a map, to measure its accuracy and its class areas."""
    sample = zoo.draw_sample(
        run_directory, out, count, map=map_path, min_per_class=min_per_class, buffer=buffer, seed=seed
    )
    legend = sample.legend
    classes = [f"{name} ({class_id})" for class_id, name in zip(legend.ids, legend.names, strict=True)]
    command = ("zoo", "evaluate", run_directory, "--labels", sample.path, "--out", run_directory / "accuracy")
    echo_on_rank_zero(f"Wrote {len(sample):,} points of {sample.map_path} to {sample.path}, with seed {sample.seed}.")
    echo_on_rank_zero(f"The map's classes: {', '.join(classes if legend.has_names else legend.names)}.")
    echo_on_rank_zero(
        "Open the file in QGIS over the imagery, with the map hidden. Enter each point's true name or id in `class`, "
        "move no point, and save the edits. Then:\n"
    )
    echo_on_rank_zero(f"  {shlex.join(map(str, command))}")
