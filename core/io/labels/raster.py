"""Reads labels from a raster of class ids on the cube's grid."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from zoo.core.errors import ZooError
from zoo.core.io.grid import convert_to_pixels
from zoo.core.io.labels.assembly import check_label_count
from zoo.core.io.labels.categories import read_category_names
from zoo.core.io.labels.classes import check_class_count, check_class_ids
from zoo.core.io.labels.colours import read_raster_colours
from zoo.core.io.labels.options import LabelOptions
from zoo.core.io.labels.unlabelled import ValueCounts, find_unlabelled_values
from zoo.core.io.layout import Layout
from zoo.core.io.variable import Array, Variable
from zoo.core.raster.cube import Cube
from zoo.core.raster.labels import Labels

PIXELS_PER_STRIP = 4_000_000
GRID_TOLERANCE = 0.1  # In pixels. Headers round their coordinates.


def read_raster_labels(
    layout: Layout, file_name: str, options: LabelOptions, cube: Cube, path: Path | None, is_mask: bool = False
) -> Labels:
    """Returns the pixels of `layout` that have a class, each in a separate group.

    If `is_mask`, they are the pixels that are neither 0 nor no-data, and their class id is 1.
    """
    _check_grid_alignment(layout.variable, file_name, cube)
    if is_mask:
        return _read_pixels(layout, {0}, file_name, is_mask)
    if options.nodata is not None and 0 in layout.variable.nodata:
        layout = replace(layout, variable=replace(layout.variable, nodata=()))
    stored_names = {**(read_category_names(path) if path else {}), **layout.variable.class_names}
    value_counts = _count_values(layout, file_name)
    unlabelled_values, notes = find_unlabelled_values(value_counts, stored_names, options, file_name)
    class_ids = np.array(sorted(value_counts.by_value.keys() - unlabelled_values))
    check_class_ids(class_ids, file_name)
    check_class_count(len(class_ids), file_name)
    names = {**stored_names, **options.class_names}
    names = {class_id: name for class_id, name in names.items() if class_id or 0 in class_ids}
    colours = read_raster_colours(path, layout.variable.class_colours, class_ids.astype(int).tolist()) if path else {}
    labels = _read_pixels(layout, unlabelled_values, file_name, is_mask)
    return replace(labels, names=names, notes=tuple(notes), colours=colours)


def _read_strips(layout: Layout) -> Iterator[tuple[int, Array, NDArray[np.bool_]]]:
    """Yields each strip's top row, its values, and a mask of those that are not no-data."""
    height, width, _ = layout.shape
    strip_height = max(1, PIXELS_PER_STRIP // width)
    for top_row in range(0, height, strip_height):
        window = layout.read_window(slice(top_row, min(top_row + strip_height, height)), slice(0, width))[..., 0]
        yield top_row, np.ma.getdata(window), ~layout.variable.find_missing(window)


def _count_values(layout: Layout, file_name: str) -> ValueCounts:
    counts = Counter[float]()
    for _, values, is_valid in _read_strips(layout):
        unique_values, strip_counts = np.unique(values[is_valid], return_counts=True)
        counts.update(dict(zip(unique_values.tolist(), strip_counts.tolist(), strict=True)))
        check_class_count(len(counts) - 2, file_name)  # 0 and a fill value may be no class.
    nodata_count = layout.shape[0] * layout.shape[1] - counts.total()
    return ValueCounts(counts, nodata_count, layout.variable.nodata)


def _read_pixels(layout: Layout, unlabelled_values: set[float], file_name: str, is_mask: bool) -> Labels:
    strips, label_count = [], 0
    for top_row, values, is_labelled in _read_strips(layout):
        for unlabelled_value in unlabelled_values:
            is_labelled &= values != unlabelled_value
        label_count += int(np.count_nonzero(is_labelled))
        check_label_count(label_count, file_name)
        rows, cols = np.nonzero(is_labelled)
        strips.append(np.stack([rows + top_row, cols, (is_labelled if is_mask else values)[is_labelled].astype(int)]))
    if not label_count:
        raise ZooError(f"The labels ({file_name}) are all 0 or no-data, which mean unlabelled. Number classes from 1.")
    rows, cols, class_ids = np.concatenate(strips, axis=1)
    return Labels(rows, cols, class_ids, np.arange(label_count, dtype=np.int64))


def _check_grid_alignment(variable: Variable, file_name: str, cube: Cube) -> None:
    """Raises if `variable` and `cube` are georeferenced and their corners differ by more than `GRID_TOLERANCE`."""
    if variable.transform is None or cube.transform is None:
        return
    height, width, _ = cube.shape
    corners = np.array([(0, 0, 1), (width, 0, 1), (0, height, 1), (width, height, 1)])
    map_corners = corners @ np.reshape(variable.transform, (2, 3)).T
    projected_corners = convert_to_pixels(map_corners, variable.crs, cube, file_name)
    if (max_offset := np.abs(projected_corners - corners[:, :2]).max()) > GRID_TOLERANCE:
        raise ZooError(
            f"{file_name} is not aligned with the grid of {cube.name}: it is offset by up to {max_offset:,.1f} pixels. "
            f"Resample it first: rio warp {file_name} aligned.tif --like CUBE --resampling nearest"
        )
