"""Combining a dataset name or path with the scene options that were passed separately."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

from zoo.core.errors import ZooError
from zoo.core.images.folder import Folder
from zoo.core.pixels.scene import Scene
from zoo.registry.catalogue import find_part


@dataclass(frozen=True)
class SceneOptions:
    """The fields of `Scene` that the command line sets."""

    labels: str | None = None
    labels_crs: str | None = None
    labels_nodata: float | None = None
    axes: str | None = None
    bands: Sequence[int | str] | None = None
    mask: str | PathLike[str] | None = None
    nodata: float | None = None
    check_values: bool = True
    mosaic: bool = False

    def list_changed_fields(self) -> list[str]:
        return [field.name for field in fields(self) if getattr(self, field.name) is not field.default]


def apply_scene_options(locations: Sequence[Any], options: SceneOptions, task: str) -> Scene | Folder | str:
    """Returns the `Scene` that stacks or mosaics `locations`, or the only location if `options` has its defaults.

    For images, it returns a `Folder` instead. `axes` is ignored for a registered dataset, which defines its axis order.
    """
    if task != "pixels":
        _check_image_arguments(locations, options)
        if options.list_changed_fields():
            return Folder(locations[0], labels=options.labels, bands=options.bands)
    if len(locations) > 1 or isinstance(locations[0], Scene):
        return Scene(list(locations), **vars(options))
    if find_part("dataset", locations[0]) and not Path(locations[0]).is_file():
        options = replace(options, axes=None)
    return Scene(locations[0], **vars(options)) if options.list_changed_fields() else locations[0]


def _check_image_arguments(locations: Sequence[str], options: SceneOptions) -> None:
    if len(locations) > 1 and not options.mosaic:
        raise ZooError(
            f"--target is given {len(locations)} times, which stacks the bands of a scene, and this model labels "
            "images. Give one directory."
        )
    for name in options.list_changed_fields():
        if name not in ("labels", "bands"):
            option = "no-check-values" if name == "check_values" else name.replace("_", "-")
            raise ZooError(f"--{option} ({name}=...) applies to a scene, and this model labels images. Remove it.")


def pair_source_labels(sources: Sequence[str], labels: Sequence[str]) -> list[tuple[str, str | None]]:
    """Returns (source, labels) pairs. `labels` are assigned in order to the sources that are not registered."""
    file_indices = [index for index, source in enumerate(sources) if labels and not find_part("dataset", source)]
    if len(file_indices) != len(labels):
        raise ZooError(
            f"There are {len(file_indices)} source files and {len(labels)} --source-labels (source_labels). "
            "Give one for each. A source of several band files is given as their directory, or as a VRT."
        )
    labels_by_index = dict(zip(file_indices, labels, strict=True))
    return [(source, labels_by_index.get(index)) for index, source in enumerate(sources)]
