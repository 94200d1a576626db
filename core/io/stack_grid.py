"""Choosing the grid of a stack, and checking that its members cover the same area."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from zoo.core.errors import ZooError
from zoo.core.io.resampling import ALIGNMENT_TOLERANCE, Grid
from zoo.core.raster.cube import Cube
from zoo.core.raster.geolocation import Geolocation

MIN_OVERLAP = 0.2  # Neighbouring Sentinel-2 tiles overlap by 9%.
FINER_PIXEL_RATIO = 0.95


def select_reference(cubes: Sequence[Cube], group_sizes: Sequence[int]) -> Cube:
    """Returns a cube whose size and georeferencing are the stack's. Its values must not be read.

    `group_sizes` is the band count of each cube's acquisition. The first of the largest acquisitions sets the extent,
    so a larger DEM does not enlarge the scene. Among single bands, the smallest extent does. The finest cube sets the
    pixels.
    """
    _check_geolocations(cubes)
    sizes = {cube: size for cube, size in zip(cubes, group_sizes, strict=True) if cube.transform}
    if not sizes:
        return next((cube for cube in cubes if cube.geolocation), cubes[0])
    grids = {cube: Grid.from_cube(cube) for cube in sizes}
    primary = max(sizes, key=sizes.__getitem__)
    if sizes[primary] == 1:
        first_grid = grids[primary]
        primary = min(grids, key=lambda cube: _compute_relative_area(grids[cube], first_grid))
    for cube, grid in grids.items():
        if grid.compute_coverage(grids[primary]) < MIN_OVERLAP and grids[primary].compute_coverage(grid) < MIN_OVERLAP:
            raise ZooError(
                f"{cube.name} and {primary.name} overlap by less than {MIN_OVERLAP:.0%}, but a stack's members must "
                "cover one area. Check their georeferencing. If they are tiles, list them with --mosaic (mosaic=True)."
            )
    finest = primary
    for cube, grid in grids.items():
        if grid.compute_pixel_size(grids[finest]) < FINER_PIXEL_RATIO:
            finest = cube
    grid = _crop_grid(grids[finest], grids[primary])
    crs = grid.crs or next((cube.crs for cube in grids if cube.crs), None)
    return replace(finest, shape=(grid.height, grid.width, 0), crs=crs, transform=tuple(grid.transform)[:6])


def describe_alignment(cubes: Sequence[Cube], reference: Cube) -> list[str]:
    """Returns notes on the `cubes` that are resampled to `reference`, cover only part of it, or have no transform."""
    if not reference.transform:
        return []
    target = Grid.from_cube(reference)
    grids = {cube.name: Grid.from_cube(cube) for cube in cubes if cube.transform}
    names_by_note = {
        f"Resampled by nearest neighbour to {target.height:,} × {target.width:,} pixels of {reference.name}": [
            name for name, grid in grids.items() if not grid.is_aligned_with(target)
        ],
        "Cover only part of the scene": [name for name, grid in grids.items() if grid.compute_coverage(target) < 0.95],
        "Not georeferenced, and assumed to lie on the stack's grid": [
            cube.name for cube in cubes if not cube.transform
        ],
    }
    return [f"{note}: {', '.join(names)}." for note, names in names_by_note.items() if names]


def _compute_relative_area(grid: Grid, other: Grid) -> float:
    """Returns the approximate ratio of the two extents' areas, rounded so that nearly equal extents tie."""
    return round(grid.compute_pixel_size(other) ** 2 * grid.height * grid.width / (other.height * other.width), 1)


def _crop_grid(grid: Grid, extent: Grid) -> Grid:
    """Returns the part of `grid` within the bounds of `extent`. A margin of up to one pixel of `extent` is kept."""
    (start, stop), size = extent.compute_bounds(grid), np.array([grid.width, grid.height])
    margin = extent.compute_pixel_size(grid) + ALIGNMENT_TOLERANCE
    left, top = np.where(start > margin, np.floor(start + ALIGNMENT_TOLERANCE), 0).astype(int).tolist()
    right, bottom = np.where(stop < size - margin, np.ceil(stop - ALIGNMENT_TOLERANCE), size).astype(int).tolist()
    return grid.crop(range(top, bottom), range(left, right))


def _check_geolocations(cubes: Sequence[Cube]) -> None:
    """Raises if a cube without an affine transform is located differently from another georeferenced cube."""
    if not (swath := next((cube for cube in cubes if cube.geolocation and not cube.transform), None)):
        return
    for cube in cubes:
        if cube.transform or (cube.geolocation and not _are_equal_geolocations(cube.geolocation, swath.geolocation)):
            raise ZooError(
                f"{swath.name} is located by control points, RPCs or per-pixel coordinates that {cube.name} does not "
                "share, so they cannot be stacked. Warp it to a map grid first, for example with gdalwarp."
            )


def _are_equal_geolocations(first: Geolocation, second: Geolocation | None) -> bool:
    if first is second or second is None:
        return first is second
    if first.read_coordinates and second.read_coordinates:
        return np.array_equal(first.read_coordinates(), second.read_coordinates(), equal_nan=True)
    if first.control_points is not None and second.control_points is not None:
        return np.array_equal(first.control_points, second.control_points)
    return first.rpcs is not None and first.rpcs == second.rpcs
