"""Grouping labels that are much nearer to each other than the scene's pixels are to a label."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from zoo.core.pixels.patches import group_connected_pixels
from zoo.core.raster.cube import IntArray
from zoo.core.raster.labels import Labels, encode_positions

LINK_DISTANCE_FRACTION = 1 / 6
"""The link distance, as a fraction of the median distance from a pixel of the scene to its nearest label."""
MIN_LINK_DISTANCE = 2
MAX_GROUP_FRACTION = 2 / 3
"""The largest fraction of a class's labels that linking may put in one group. The rest trains when it is scored."""
CELLS_PER_LINK_DISTANCE = 4
LATTICE_SIZE, MAX_TREE_SIZE = 48, 100_000


def group_near_labels(labels: Labels, scene_size: tuple[int, int]) -> IntArray:
    """Returns a group id for each label. A group has whole polygons and patches, and their neighbours of one class.

    A withheld label is then about as far from the training labels as a pixel of the map is. Labels that are spread at
    random are mostly left alone, and clusters are merged. A class in a small area gets a shorter link distance.
    """
    groups, positions = group_connected_pixels(labels), np.column_stack([labels.rows, labels.cols])
    max_distance = LINK_DISTANCE_FRACTION * _compute_median_distance(positions, scene_size)
    for class_id in np.unique(labels.ids):
        is_in_class, distance = labels.ids == class_id, max_distance
        group_ids, members, sizes = np.unique(groups[is_in_class], return_inverse=True, return_counts=True)
        max_size = max(sizes.max(), MAX_GROUP_FRACTION * sizes.sum())
        while distance >= MIN_LINK_DISTANCE and len(sizes) > 2:
            components = _link_groups(positions[is_in_class], members, distance)
            if np.bincount(components, sizes).max() <= max_size:
                groups[is_in_class] = group_ids[np.unique(components, return_index=True)[1]][components][members]
                break
            distance /= 1.5
    return groups


def _compute_median_distance(positions: IntArray, scene_size: tuple[int, int]) -> float:
    """Returns the median distance from a lattice of the scene's pixels to the nearest of `positions` (N, 2)."""
    axes = (np.linspace(0, size - 1, LATTICE_SIZE) for size in scene_size)
    lattice = np.stack(np.meshgrid(*axes), axis=2).reshape(-1, 2)
    return float(np.median(KDTree(positions[:: 1 + len(positions) // MAX_TREE_SIZE]).query(lattice)[0]))


def _link_groups(positions: IntArray, groups: IntArray, distance: float) -> IntArray:
    """Returns the connected component of each group, in the graph that links labels up to about `distance` apart.

    `groups` (N,) counts from 0. Labels are binned into cells, so that the cost does not grow with a polygon's area.
    """
    group_count, cell_size = groups.max() + 1, max(1, int(distance / CELLS_PER_LINK_DISTANCE))
    cells = positions // cell_size
    _, first_indices, cell_indices = np.unique(encode_positions(*cells.T), return_index=True, return_inverse=True)
    if len(first_indices) > MAX_TREE_SIZE:
        return np.arange(group_count)
    cell_pairs = KDTree(cells[first_indices]).query_pairs(distance / cell_size, output_type="ndarray")
    cell_groups = groups[first_indices]
    edges = np.concatenate([cell_groups[cell_pairs], np.column_stack([groups, cell_groups[cell_indices]])]).T
    adjacency = coo_array((np.ones(edges.shape[1], bool), tuple(edges)), shape=(group_count, group_count))
    return np.asarray(connected_components(adjacency, directed=False)[1], np.int64)
