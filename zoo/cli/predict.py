"""`zoo predict`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import zoo
from zoo.cli.options import (
    STACK_HELP,
    AxesOption,
    BandsOption,
    ColoursOption,
    DeviceOption,
    InferencePrecisionOption,
    MaskOption,
    ModelArgument,
    MosaicOption,
    NoCheckValuesOption,
    NodataOption,
    OverwriteOption,
    ThresholdOption,
    parse_bands,
)
from zoo.cli.printing import echo_progress
from zoo.core.errors import ZooError

app = typer.Typer()


@app.command("predict")
def predict_inputs(
    model: ModelArgument,
    out: Annotated[
        Path,
        Option(
            help="A .tif, .gpkg (polygons), .png or .npy for a scene, or a .csv for images. Or a directory or a "
            "pattern such as maps/{name}.png, in which case results of the same model, input and options are skipped."
        ),
    ],
    inputs: Annotated[
        list[str] | None,
        Argument(metavar="[INPUT]...", help="Scenes, images or image directories, each with its own result."),
    ] = None,
    target: Annotated[list[str] | None, Option(help=f"A single input, instead of INPUT. {STACK_HELP}")] = None,
    confidence: Annotated[Path | None, Option(help="A .tif for the confidence of a map.")] = None,
    probabilities: Annotated[Path | None, Option(help="A .tif with the probability of each class as a band.")] = None,
    min_pixels: Annotated[
        int, Option(min=1, help="The minimum mapping unit. A smaller region takes its largest neighbour's class.")
    ] = 1,
    colours: ColoursOption = None,
    mosaic: MosaicOption = False,
    chip_size: Annotated[
        int | None, Option(metavar="PIXELS", help="Map a large raster with an image model, in squares of this side.")
    ] = None,
    chip_stride: Annotated[
        int | None, Option(metavar="PIXELS", help="The distance between those squares. Defaults to --chip-size.")
    ] = None,
    axes: AxesOption = None,
    bands: BandsOption = None,
    mask: MaskOption = None,
    nodata: NodataOption = None,
    no_check_values: NoCheckValuesOption = False,
    threshold: ThresholdOption = 0,
    overwrite: OverwriteOption = False,
    device: DeviceOption = None,
    precision: InferencePrecisionOption = None,
) -> None:
    """Classify new data with a saved model."""
    if bool(inputs) == bool(target):
        raise typer.BadParameter(
            "give either INPUT arguments, which are classified separately, or one --target for each file of a stack."
        )
    locations = inputs or target or []
    batch = [locations] if target and not mosaic else locations
    with echo_progress():
        result = zoo.predict_batch(
            zoo.load(model, device=device, precision=precision.value if precision else None),
            batch if len(locations) > 1 else locations[0],
            out,
            confidence=confidence,
            probabilities=probabilities,
            min_pixels=min_pixels,
            colours=colours,
            mosaic=mosaic,
            chip_size=chip_size,
            chip_stride=chip_stride,
            axes=axes,
            bands=parse_bands(bands),
            mask=mask,
            nodata=nodata,
            check_values=not no_check_values,
            threshold=threshold,
            overwrite=overwrite,
        )
    if result.failed:
        raise ZooError(
            f"{len(result.failed)} of {len(batch)} inputs failed, among them {next(iter(result.failed))}; "
            "the notes give the causes. Run the same command to retry only those inputs."
        )
