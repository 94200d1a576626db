"""The arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from zoo.cli.settings import split_pairs
from zoo.core.errors import ZooError


class Precision(StrEnum):
    fp32 = "fp32"
    bf16 = "bf16"
    fp16 = "fp16"


AXES_HELP = "The axis order of an array, such as bands,rows,cols."
LABELS_CRS_HELP = "The CRS of x,y labels, if it differs from the cube's."
BANDS_HELP = "The bands to use, by number from 1 or by name, such as 2,3,4,8 or B02,B03."
MASK_HELP = "A raster or polygons. Its non-zero pixels, or those under its polygons, are no-data."
NODATA_HELP = "The stored value that means no-data, if the scene's file does not declare it."
LABELS_NODATA_HELP = "The value that means unlabelled, if the labels' file does not declare it. 0 is then a class."
STACK_HELP = "Repeat it to stack files as the bands of one scene."

ModelArgument = Annotated[
    str, Argument(metavar="MODEL", help="A run directory, hf-hub:owner/name, or the name of pretrained weights.")
]
TargetOption = Annotated[
    list[str],
    Option(help=f"A dataset name, a cube (file or file:variable), or a directory of bands or images. {STACK_HELP}"),
]
LabelsOption = Annotated[
    list[str] | None,
    Option(help="A raster, points, polygons, a CSV, or a run directory for its training pixels. Repeat it to merge."),
]
AxesOption = Annotated[str | None, Option(help=AXES_HELP)]
BandsOption = Annotated[str | None, Option(metavar="A,B", help=BANDS_HELP)]
MaskOption = Annotated[str | None, Option(help=MASK_HELP)]
NodataOption = Annotated[float | None, Option(help=NODATA_HELP)]
NoCheckValuesOption = Annotated[
    bool,
    Option("--no-check-values", help="Accept a scene whose values suggest other units or band order than the model's."),
]
ClassMapOption = Annotated[
    list[str] | None,
    Option(
        metavar="FROM=CLASS",
        help="Map a label's class id or name, or a class directory, to a class name. An empty CLASS excludes it.",
    ),
]
MosaicOption = Annotated[
    bool, Option("--mosaic", help="Join the input files as tiles of one scene, so that the map has no seams.")
]
ColoursOption = Annotated[
    Path | None,
    Option(
        "--colours",
        "--colors",
        help="The classes' colours: a CSV with the columns class and colour, or a QGIS style or colour map.",
    ),
]
ThresholdOption = Annotated[float, Option(min=0, max=1, help="Assign no class below this confidence.")]
OverwriteOption = Annotated[bool, Option("--overwrite", help="Replace existing results.")]
DeviceOption = Annotated[
    str | None, Option(help="cpu, cuda, cuda:1 or mps. Defaults to the available accelerator, or else the CPU.")
]
InferencePrecisionOption = Annotated[
    Precision | None, Option(help="bf16 or fp16 runs a frozen backbone in mixed precision.")
]


def parse_class_map(pairs: list[str] | None) -> dict[str, str | None]:
    """Returns the `class_map` argument for the values of --class-map."""
    return {label: name or None for label, name in split_pairs(pairs or [], "--class-map", "Port=harbor or 3=water")}


def parse_bands(text: str | None) -> list[int | str] | None:
    """Returns the band numbers and names in the value of --bands."""
    if text is None:
        return None
    items = [item.strip() for item in text.split(",")]
    if not all(items):
        raise ZooError(f"--bands takes band numbers or names, as in 2,3,4,8 or B02,B03; got {text!r}.")
    return [int(item) if item.isdecimal() else item for item in items]
