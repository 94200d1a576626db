"""The connected regions of a class map as polygons, traced strip by strip so that memory use is bounded."""

from array import array
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.features import shapes
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from skimage.measure import label

from zoo.core.raster.cube import IntArray

NO_REGION = -1
MAX_VERTICES = 1_000_000
"""Joining and writing a polygon takes about 200 bytes per vertex."""


class Regions(NamedTuple):
    """N polygons in (column, row) coordinates."""

    polygons: NDArray[np.object_]
    class_numbers: IntArray
    sums: NDArray[np.float64]
    """(N, K): the sum of each of K per-pixel values over the region."""

    @classmethod
    def concatenate(cls, items: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*items, strict=True)))

    def select(self, index: NDArray[Any]) -> Self:
        return type(self)(self.polygons[index], self.class_numbers[index], self.sums[index])


class Strip(NamedTuple):
    """Full-width rows of a map."""

    top: int
    class_numbers: NDArray[np.uint16]
    """(h, w), with 0 for a pixel without a class."""
    values: list[NDArray[Any]]
    """K arrays (h, w) to sum over each region."""


class _Frontier(NamedTuple):
    """The pieces of the regions that reach the last row of the previous strip. A piece lies in one strip."""

    pieces: Regions
    groups: IntArray
    """The region of each piece, numbered from 0."""
    last_row: IntArray
    """The index in `pieces` of each pixel of that row, or `NO_REGION`."""


def trace_regions(strips: Iterable[Strip], height: int) -> Iterator[Regions]:
    """Yields, for each of the consecutive `strips` of a map of `height` rows, the 4-connected regions that end there.

    A region with more than `MAX_VERTICES` vertices is divided at the top of a strip.
    """
    frontier = None
    for strip in strips:
        indices = label(strip.class_numbers, connectivity=1) - 1
        pieces = _trace_strip(strip, indices)
        last_row = indices[-1] if strip.top + len(indices) < height else np.full_like(indices[-1], NO_REGION)
        links = np.empty((2, 0), np.int64)
        if frontier:
            links = _link_pieces(frontier, strip.class_numbers[0], indices[0], last_row, len(pieces.polygons))
            pieces = Regions.concatenate([pieces, frontier.pieces])
        graph = coo_array((np.ones(links.shape[1], bool), tuple(links)), (len(pieces.polygons),) * 2)
        groups = connected_components(graph, directed=False)[1]
        is_pending = np.isin(groups, groups[last_row[last_row != NO_REGION]])
        new_indices = np.append(np.cumsum(is_pending) - 1, NO_REGION)  # `NO_REGION` selects the last one.
        pending_groups = np.unique(groups[is_pending], return_inverse=True)[1]
        frontier = _Frontier(pieces.select(is_pending), pending_groups, new_indices[last_row])
        pieces = _join_pieces(pieces.select(~is_pending), groups[~is_pending])
        yield pieces


def _link_pieces(
    frontier: _Frontier, class_numbers: NDArray[np.uint16], first_row: IntArray, last_row: IntArray, piece_count: int
) -> IntArray:
    """Returns (2, E): pairs of pieces of one region. The indices of the frontier's follow a strip's `piece_count`.

    `first_row` and `last_row` hold the piece of each pixel in those rows of the strip, and `class_numbers` the first
    row's classes.
    """
    cols = np.flatnonzero(frontier.last_row != NO_REGION)
    cols = cols[frontier.pieces.class_numbers[frontier.last_row[cols]] == class_numbers[cols]]
    upper, lower = frontier.last_row[cols], first_row[cols]
    vertex_counts = np.bincount(frontier.groups, shapely.get_num_coordinates(frontier.pieces.polygons))
    # A piece that ends within the strip would become a tiny polygon, so it is detached only at twice the limit.
    is_kept = vertex_counts[frontier.groups[upper]] <= np.where(np.isin(lower, last_row), 1, 2) * MAX_VERTICES
    first_pieces = np.unique(frontier.groups, return_index=True)[1][frontier.groups]
    earlier_links = np.stack([np.arange(len(first_pieces)), first_pieces]) + piece_count
    return np.concatenate([earlier_links, np.stack([upper + piece_count, lower])[:, is_kept]], axis=1)


def _trace_strip(strip: Strip, indices: IntArray) -> Regions:
    """Returns the regions of one strip, in the order of `indices` (h, w)."""
    has_class = indices != NO_REGION
    pixel_indices = indices[has_class]
    class_numbers = np.zeros(indices.max() + 1, np.int64)
    class_numbers[pixel_indices] = strip.class_numbers[has_class]
    sums = np.column_stack([np.bincount(pixel_indices, values[has_class]) for values in strip.values])
    traced_indices, ring_counts, ring_sizes, coordinates = [], [0], [0], array("d")
    for geometry, index in shapes(indices.astype(np.int32), has_class):
        rings = geometry["coordinates"]
        traced_indices.append(int(index))
        ring_counts.append(len(rings))
        ring_sizes.extend(map(len, rings))
        coordinates.extend(chain.from_iterable(chain.from_iterable(rings)))
    # One call builds all polygons. `shapely.geometry.shape` for each is several times slower.
    points = np.reshape(coordinates, (-1, 2)) + np.array([0, strip.top])
    polygons = np.empty(len(class_numbers), object)
    offsets = np.cumsum(ring_sizes), np.cumsum(ring_counts)
    polygons[traced_indices] = shapely.from_ragged_array(shapely.GeometryType.POLYGON, points, offsets)
    return Regions(polygons, class_numbers, sums.astype(np.float64))


def _join_pieces(pieces: Regions, groups: IntArray) -> Regions:
    """Returns one region for each distinct value of `groups`."""
    pieces = pieces.select(np.argsort(groups, kind="stable"))
    _, starts, counts = np.unique(np.sort(groups), return_index=True, return_counts=True)
    polygons = pieces.polygons[starts]
    for index in np.flatnonzero(counts > 1):
        polygons[index] = _unite_polygons(pieces.polygons[starts[index] : starts[index] + counts[index]])
    return Regions(polygons, pieces.class_numbers[starts], np.add.reduceat(pieces.sums, starts))


def _unite_polygons(polygons: NDArray[np.object_]) -> Any:
    """The holes of a piece touch no other piece, so only the exteriors need the costly union."""
    rings, owners = shapely.get_rings(polygons, return_index=True)
    is_exterior = np.diff(owners, prepend=-1) > 0
    exterior, *new_holes = shapely.get_rings(shapely.union_all(shapely.polygons(rings[is_exterior])))
    return shapely.polygons(exterior, [*new_holes, *rings[~is_exterior]] or None)
