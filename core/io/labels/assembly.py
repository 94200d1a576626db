"""Builds `Labels` from pixel coordinates that may be duplicated, in conflict or outside the scene."""

from dataclasses import replace

import numpy as np

from zoo.core import limits
from zoo.core.errors import ZooError
from zoo.core.io.grid import PointArray, is_in_bounds
from zoo.core.io.labels.classes import NO_CLASS, ClassAssignment
from zoo.core.raster.cube import Cube, IntArray
from zoo.core.raster.labels import Labels


def check_label_count(label_count: int, file_name: str) -> None:
    limits.check_limit(
        label_count, limits.MAX_LABELLED_PIXELS, f"Labelled pixels in {file_name}", "Subsample the labels."
    )


def assemble_labels(
    pixels: PointArray, feature_indices: IntArray, classes: ClassAssignment, cube: Cube, file_name: str
) -> Labels:
    """Returns one label for each distinct pixel that is inside `cube` and has exactly one class.

    For each (column, row) in `pixels`, `feature_indices` has the index in `classes.ids` of the feature that covers it.
    """
    height, width, _ = cube.shape
    notes = list(classes.notes)
    has_class = classes.ids[feature_indices] != NO_CLASS
    is_inside = has_class & is_in_bounds(pixels, cube.shape)
    if outside_count := np.count_nonzero(has_class & ~is_inside):
        notes.append(f"Labels outside the scene, left out: {outside_count:,}.")
    cols, rows = pixels[is_inside].astype(np.int64).T
    feature_indices = feature_indices[is_inside]
    class_ids = classes.ids[feature_indices]
    _, first_indices, inverse_indices = np.unique(rows * width + cols, return_index=True, return_inverse=True)
    is_consistent = np.ones(len(first_indices), dtype=bool)
    is_consistent[inverse_indices[class_ids != class_ids[first_indices][inverse_indices]]] = False
    if conflict_count := np.count_nonzero(~is_consistent):
        notes.append(f"Pixels in conflict, labelled with more than one class, left out: {conflict_count:,}.")
    if not is_consistent.any():
        remedy = (
            f"The scene has {height} rows and {width} columns. Check that the labels are for this scene, "
            "that their coordinates are not swapped, and that labels_crs specifies their CRS."
            if outside_count
            else "Fill in the classes, and save the edits."
        )
        raise ZooError(" ".join([f"{file_name} labels no pixel of {cube.name}.", *notes, remedy]))
    first_features = feature_indices[first_indices][inverse_indices]
    is_overlap = is_consistent[inverse_indices] & (feature_indices != first_features)
    feature_groups = _group_features(feature_indices[is_overlap], first_features[is_overlap], len(classes.ids))
    kept_indices = first_indices[is_consistent]
    groups = _renumber_groups(feature_groups[feature_indices[kept_indices]])
    rows, cols, class_ids = rows[kept_indices], cols[kept_indices], class_ids[kept_indices]
    labels = Labels(
        rows, cols, class_ids, groups, classes.names, tuple(notes), classes.generated_ids, classes.is_suggestions
    )
    labels = replace(labels, colours=classes.colours)
    return labels.report_dropped_classes(classes.ids[classes.ids != NO_CLASS])


def _group_features(edge_sources: IntArray, edge_targets: IntArray, feature_count: int) -> IntArray:
    """Returns each feature's connected component in the graph whose edges link features that share a pixel.

    Overlapping polygons must be one group, or a split could divide one of them.
    """
    if not len(edge_sources):
        return np.arange(feature_count, dtype=np.int64)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    weights = np.ones(len(edge_sources))
    adjacency = coo_array((weights, (edge_sources, edge_targets)), shape=(feature_count, feature_count))
    return np.asarray(connected_components(adjacency, directed=False)[1], dtype=np.int64)


def _renumber_groups(groups: IntArray) -> IntArray:
    """Returns `groups` numbered by first occurrence, so that a split does not depend on the file's record order."""
    _, first_indices, inverse_indices = np.unique(groups, return_index=True, return_inverse=True)
    return first_indices.argsort().argsort()[inverse_indices].astype(np.int64)
