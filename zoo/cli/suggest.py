"""`zoo suggest`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import zoo
from zoo.cli.options import STACK_HELP, AxesOption, BandsOption, DeviceOption, MaskOption, NodataOption, parse_bands
from zoo.cli.printing import echo_on_rank_zero
from zoo.cli.unused_paths import find_suggestions_path
from zoo.core import distributed
from zoo.core.errors import ZooError
from zoo.core.io.settings import parse_none
from zoo.models import defaults

if TYPE_CHECKING:
    from zoo.cards.split_file import SceneLocation

app = typer.Typer()


@app.command("suggest")
def suggest_samples(
    run_directory: Annotated[Path, Argument(metavar="DIR", help="A run directory written by `zoo fit`.")],
    count: Annotated[int, Option(min=1, help="The number of pixels or images to suggest.")] = defaults.SUGGESTION_COUNT,
    out: Annotated[
        Path | None,
        Option(help="A new .gpkg, .geojson or .csv file. Defaults to suggestions.gpkg in DIR, or for images .csv."),
    ] = None,
    within: Annotated[str | None, Option(help="Suggest only under this mask: a raster, polygons or points.")] = None,
    strategy: Annotated[str, Option(help="See `zoo list strategy`.")] = defaults.SUGGESTION_STRATEGY,
    target: Annotated[
        list[str] | None, Option(help=f"The current path of the fitted target, if it has moved. {STACK_HELP}")
    ] = None,
    axes: AxesOption = None,
    bands: BandsOption = None,
    mask: MaskOption = None,
    nodata: NodataOption = None,
    device: DeviceOption = None,
) -> None:
    """Select the pixels or images to label next, and write them with an empty class field.

    Images also get a contact sheet, in an .html file of the same name.

    --bands, --mask and --nodata default to those of the run. `none` removes the bands or the mask.
    """
    from zoo.cli.next_fit import format_next_fit
    from zoo.core.pixels.suggestions import check_new_points_file
    from zoo.pixels.inputs import resolve_scene_location

    if not (run_directory := run_directory.expanduser()).is_dir():
        raise ZooError(f"There is no directory {run_directory}. Give a run directory that `zoo fit` wrote.")
    model = zoo.load(run_directory, device=device)
    options = {"axes": axes, "bands": bands, "mask": mask, "nodata": nodata}
    if model.config.recipe.task == "images":
        from zoo.cli.suggest_images import write_image_suggestions

        write_image_suggestions(
            model, run_directory, out, target, options, count=count, within=within, strategy=strategy
        )
        return
    points_path = distributed.run_on_rank_zero(
        lambda: check_new_points_file(out or find_suggestions_path(run_directory, ".gpkg"))
    )
    location = _locate_scene(run_directory, target, options)
    scene = location and resolve_scene_location(location)
    suggestions = model.suggest(count, within=within, strategy=strategy, target=scene)
    suggestions.save(points_path)
    assert location
    echo_on_rank_zero(f"Wrote {len(suggestions):,} points to {points_path}.")
    echo_on_rank_zero(
        "They are hard samples, so the cross-validated estimate of a fit to them will understate the map's accuracy."
    )
    echo_on_rank_zero(f"The classes so far: {', '.join(model.config.legend.names)}.")
    echo_on_rank_zero(
        f"Open the file in QGIS over {run_directory / 'map.tif'}, fill in `class` where you can, and save the edits. "
        "Then:\n"
    )
    echo_on_rank_zero(format_next_fit(model.config, location, run_directory, points_path))


def _locate_scene(run_directory: Path, target: list[str] | None, options: dict[str, Any]) -> "SceneLocation | None":
    """Returns the run's stored location, updated with `target` and with the `options` that are not None."""
    from zoo.cards.split_file import PixelSplitFile, SceneLocation

    split_file = PixelSplitFile.read(run_directory)
    stored = split_file.place if split_file else None
    fields = stored.model_dump(exclude={"axes"} if target else None) if stored else {}
    if target:
        fields["cube"] = target[0] if len(target) == 1 else [{"cube": path} for path in target]
    for name, value in options.items():
        if value is not None and not (name == "nodata" and math.isnan(value)):  # NaN is always no-data.
            fields[name] = parse_bands(parse_none(value)) if name == "bands" else parse_none(value)
    return SceneLocation.parse(fields, "The scene's options are not valid") if "cube" in fields else None
