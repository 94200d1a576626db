"""Opens a scene's cube and labels, in any supported format."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from zoo.core.errors import ZooError
from zoo.core.io.formats import is_vector_file, open_contents
from zoo.core.io.labels.class_map import name_generated_ids
from zoo.core.io.labels.join import join_labels
from zoo.core.io.labels.options import LabelOptions
from zoo.core.io.labels.raster import read_raster_labels
from zoo.core.io.labels.table import read_table
from zoo.core.io.layout import (
    BANDS_LAST,
    Layout,
    check_label_shape,
    list_label_layouts,
    make_label_shape_error,
    resolve_layout,
)
from zoo.core.io.location import resolve_path
from zoo.core.pixels.scene import LabelSource, Scene
from zoo.core.raster.cube import ArrayOrPath, Cube
from zoo.core.raster.labels import Labels
from zoo.models.opening import CubeOpener, LayoutConstraint

TABLE_SUFFIXES = {".csv", ".tsv", ".txt"}
WORKBOOK_SUFFIXES = {".xlsx", ".xls", ".ods"}
FLIPPED_ROWS_NOTE = "The netCDF rows are stored south first. They were flipped to north up before labels were matched."

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _LabelReader:
    """A label source that is opened before the cube, because its shape or its positions constrain the cube's layout."""

    read: Callable[[Cube, CubeOpener], Labels]
    constraint: LayoutConstraint | None = None
    is_raster: bool = True


def open_scene(scene: Scene, bands: int | None = None) -> tuple[Cube, Labels | None]:
    """Returns the scene's cube, which is read lazily by window, and its labels if it has any.

    `bands` is the band count that a trained model expects. It helps to resolve the variable and the axis order.
    """
    readers = [(source, _open_labels(source, scene)) for source in scene.label_list]
    # Rasters come first: they constrain the axis order most, and their ids are explicit, while a table's may be
    # generated.
    readers.sort(key=lambda pair: not pair[1].is_raster)
    constraint = readers[0][1].constraint if readers else None
    opener = CubeOpener(bands, constraint or LayoutConstraint(), scene.label_list)
    cube = opener.open_cube(scene)
    for layout in [] if constraint else opener.inferred_layouts:
        if layout.axis_order != BANDS_LAST:
            logger.warning("%s", _format_axis_order_note(layout))
    if not readers:
        return cube, None
    results = [(_describe_source(source), reader.read(cube, opener), reader.is_raster) for source, reader in readers]
    # Named classes come first: unnamed ids can be matched to named ones, but not the reverse.
    results.sort(key=lambda result: not (result[2] and result[1].names))
    labels_by_file = [(name, _resolve_suggestion_ids(labels, scene)) for name, labels, _ in results]
    return cube, join_labels(labels_by_file, cube, scene.class_map or {})


def open_mask(scene: Scene, mask: LabelSource, cube: Cube) -> Labels:
    """Returns the pixels of `cube` that `mask` covers. `mask` may be in any label format, and needs no classes."""
    return _open_labels(mask, scene, is_mask=True).read(cube, CubeOpener())


def _open_labels(source: LabelSource, scene: Scene, is_mask: bool = False) -> _LabelReader:
    if isinstance(source, Labels):
        labels = replace(source, names={**source.names, **scene.names_by_id})
        return _LabelReader(lambda _cube, _opener: labels)
    options = LabelOptions(scene.names_by_id, scene.labels_crs, scene.labels_nodata, scene.class_map or {})
    if is_mask:
        options = LabelOptions(crs=scene.labels_crs)
    if not isinstance(source, str | PathLike):
        return _open_raster(source, None, options, is_mask)
    path, selector = resolve_path(source)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        raise ZooError(f"{path.name} is a workbook. Save the sheet of labels as 'CSV UTF-8'.")
    if path.suffix.lower() in TABLE_SUFFIXES:
        return _open_table(path, selector, options, is_mask)
    if is_vector_file(path):
        from zoo.core.io.labels.vector import read_vector_labels

        return _LabelReader(lambda cube, _: read_vector_labels(path, selector, options, cube, is_mask), is_raster=False)
    return _open_raster(source, path, options, is_mask)


def _open_raster(source: ArrayOrPath, path: Path | None, options: LabelOptions, is_mask: bool) -> _LabelReader:
    contents = open_contents(source)
    layouts = list_label_layouts(contents)
    constraint = LayoutConstraint(
        lambda cube_layout: any(layout.shape[:2] == cube_layout.shape[:2] for layout in layouts),
        lambda cube_layouts: check_label_shape(cube_layouts, layouts, contents.name),
    )

    def read_labels(cube: Cube, opener: CubeOpener) -> Labels:
        if not (matching_layouts := [layout for layout in layouts if layout.shape[:2] == cube.shape[:2]]):
            raise make_label_shape_error([cube.shape], [cube.shape[:2]], layouts, contents.name)
        layout = resolve_layout(matching_layouts, contents.name, "labels")
        labels = read_raster_labels(layout, contents.name, options, cube, path, is_mask)
        if opener.is_flipped != layout.variable.is_flipped and not (cube.transform and layout.variable.transform):
            labels = _append_note(labels, FLIPPED_ROWS_NOTE)
        return labels

    return _LabelReader(read_labels, constraint)


def _open_table(path: Path, class_column: str | None, options: LabelOptions, is_mask: bool) -> _LabelReader:
    table = read_table(path, class_column, options, is_mask)

    def read_labels(cube: Cube, opener: CubeOpener) -> Labels:
        labels = table.to_labels(cube)
        for layout in opener.inferred_layouts:
            labels = _append_note(labels, _format_axis_order_note(layout))
        if opener.is_flipped and not table.has_map_coordinates:
            labels = _append_note(labels, FLIPPED_ROWS_NOTE)
        return labels

    return _LabelReader(read_labels, LayoutConstraint(lambda layout: table.is_within(layout.shape)), is_raster=False)


def _resolve_suggestion_ids(labels: Labels, scene: Scene) -> Labels:
    """Beside exactly one run, a number in a suggestions file is an id of that run's map, even a generated one."""
    runs = [source for source in scene.label_list if isinstance(source, Labels)]
    return name_generated_ids(labels, runs[0]) if labels.is_suggestions and len(runs) == 1 else labels


def _describe_source(source: LabelSource) -> str:
    """Returns a name for notes. It includes the parent directory, which distinguishes two runs' suggestions files."""
    if isinstance(source, str | PathLike):
        return Path(*Path(source).parts[-2:]).as_posix()
    return "An earlier run" if isinstance(source, Labels) else "An array"


def _format_axis_order_note(layout: Layout) -> str:
    return (
        f"The cube's axis order was inferred as {layout.axis_order}, with {layout.shape[2]} bands. "
        "Set axes if that is incorrect."
    )


def _append_note(labels: Labels, note: str) -> Labels:
    return labels if note in labels.notes else replace(labels, notes=(*labels.notes, note))
