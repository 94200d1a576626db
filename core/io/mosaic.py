"""Joining adjacent or overlapping tiles into one cube, lazily and by window."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from zoo.core.errors import ZooError
from zoo.core.io.band_selection import take_bands
from zoo.core.io.cubes import check_cube_size
from zoo.core.io.resampling import ALIGNMENT_TOLERANCE, Grid, resample_cube
from zoo.core.io.stack_grid import FINER_PIXEL_RATIO
from zoo.core.raster.band_matching import BandMismatchError, match_bands
from zoo.core.raster.bands import MAX_NAME_LENGTH, BandConfig
from zoo.core.raster.cube import Cube, FloatArray
from zoo.core.raster.distribution import BandDistribution, read_sample
from zoo.core.raster.fill import mask_fill
from zoo.core.raster.value_check import describe_value_mismatch

MIN_COVERAGE = 0.01

type Extent = tuple[range, range]
"""Rows and columns of a grid."""


def mosaic_cubes(tiles: Sequence[Cube], name: str, infers_border: bool = True, check_values: bool = True) -> Cube:
    """Returns a cube that covers all `tiles`, on the finest of their grids and with the first tile's band order.

    Where tiles overlap, a pixel comes from the first one that has the most bands there. `infers_border` is that of
    `mask_fill`. With `check_values`, a tile whose values suggest other units than the first tile's is refused.
    """
    for tile in tiles:
        if not tile.transform:
            raise ZooError(
                f"{tile.name} has no affine transform, so its position in a mosaic is unknown. "
                "Georeference it or warp it to a map grid, or map it separately, without --mosaic."
            )
    grid, extents = _create_grid(tiles, name)
    tiles = _match_tiles([mask_fill(tile, infers_border) for tile in tiles], check_values)
    tile_grids = [grid.crop(*extent) for extent in extents]
    aligned_tiles = list(map(resample_cube, tiles, tile_grids))
    band_count = tiles[0].shape[2]

    def read_window(rows: slice, cols: slice) -> FloatArray:
        window = range(grid.height)[rows], range(grid.width)[cols]
        values = np.full((*map(len, window), band_count), np.nan, np.float32)
        missing_counts = np.full(values.shape[:2], band_count)
        for tile, extent in zip(aligned_tiles, extents, strict=True):
            in_window, in_tile = _locate_overlap(extent, window), _locate_overlap(window, extent)
            if missing_counts[in_window].any():
                tile_values = tile[in_tile]
                tile_counts = np.isnan(tile_values).sum(axis=2)
                np.copyto(values[in_window], tile_values, where=(tile_counts < missing_counts[in_window])[..., None])
                np.minimum(missing_counts[in_window], tile_counts, out=missing_counts[in_window])
        return values

    notes = [note for tile in tiles for note in tile.notes]
    if names := [tile.name for tile, aligned in zip(tiles, aligned_tiles, strict=True) if aligned is not tile]:
        notes.append(f"Resampled by nearest neighbour to the mosaic's grid: {', '.join(names)}.")
    return replace(
        tiles[0],
        name=name,
        shape=(grid.height, grid.width, band_count),
        read=read_window,
        crs=grid.crs,
        transform=tuple(grid.transform)[:6],
        flagged_bands=tuple(sorted({band for tile in tiles for band in tile.flagged_bands})),
        notes=tuple(dict.fromkeys(notes)),
    )


def _create_grid(tiles: Sequence[Cube], name: str) -> tuple[Grid, list[Extent]]:
    """Returns the mosaic's grid, and the extent of each tile in it."""
    finest, *others = grids = list(map(Grid.from_cube, tiles))
    for grid in others:
        if grid.compute_pixel_size(finest) < FINER_PIXEL_RATIO:
            finest = grid
    finest = replace(finest, crs=finest.crs or next((grid.crs for grid in grids if grid.crs), None))
    bounds = np.array([grid.compute_bounds(finest)[:, ::-1] for grid in grids])  # (tiles, start or stop, row or column)
    starts = np.floor(bounds[:, 0] + ALIGNMENT_TOLERANCE).astype(int)
    stops = np.ceil(bounds[:, 1] - ALIGNMENT_TOLERANCE).astype(int)
    origin, end = starts.min(axis=0), stops.max(axis=0)
    height, width = (end - origin).tolist()
    if (coverage := float((stops - starts).prod(axis=1).sum()) / (height * width)) < MIN_COVERAGE:
        raise ZooError(
            f"The tiles of {name} cover only {coverage:.2%} of their bounding box of {height:,} × {width:,} pixels. "
            "Check their georeferencing, or map distant tiles separately, without --mosaic."
        )
    check_cube_size((height, width, tiles[0].shape[2]), name)
    extents = [
        (range(top, bottom), range(left, right))
        for (top, left), (bottom, right) in zip((starts - origin).tolist(), (stops - origin).tolist(), strict=True)
    ]
    return finest.crop(*map(range, origin.tolist(), end.tolist())), extents


def _locate_overlap(extent: Extent, frame: Extent) -> tuple[slice, slice]:
    """Returns the part of `extent` that is within `frame`, relative to the origin of `frame`."""
    rows, cols = (
        slice(*(min(max(bound - limits.start, 0), len(limits)) for bound in (span.start, span.stop)))
        for span, limits in zip(extent, frame, strict=True)
    )
    return rows, cols


def _match_tiles(tiles: Sequence[Cube], check_values: bool) -> list[Cube]:
    """Returns `tiles` with the bands of the first. Raises if one lacks a band, or has values in other units."""
    first, *others = tiles
    names = first.band_names and tuple(name[:MAX_NAME_LENGTH] for name in first.band_names)
    bands = BandConfig(count=first.shape[2], wavelengths=first.wavelengths, names=names, groups=first.band_groups)
    bands = _add_distribution(bands, first)
    matched_tiles = [first]
    for tile in others:
        try:
            matched_tiles.append(take_bands(tile, [index or 0 for index in match_bands(bands, tile, check_values)]))
        except BandMismatchError:
            raise ZooError(
                f"The {tile.shape[2]} bands of {tile.name} do not match the {bands.count} bands of {first.name} by "
                "name, wavelength or position. The tiles of a mosaic must have the same bands."
            ) from None
    if check_values:
        _check_values(bands, matched_tiles)
    return matched_tiles


def _check_values(bands: BandConfig, tiles: Sequence[Cube]) -> None:
    """Raises unless a chain of tiles with similar values links each tile to the first.

    A tile of water can be as unlike one of land as one in other units is, but a tile of the shore resembles both.
    """
    configs = {tile: _add_distribution(bands, tile) for tile in tiles}
    # A tile without data would resemble every other one.
    unlinked = {
        tile: config for tile, config in configs.items() if config.distribution and any(config.distribution.quantiles)
    }
    first = next(iter(unlinked), tiles[0])
    linked_configs = [configs[first]]
    while linked_configs and unlinked:
        reference = linked_configs.pop()
        for tile, config in list(unlinked.items()):
            if config.distribution and not describe_value_mismatch(reference, tile, config.distribution):
                linked_configs.append(unlinked.pop(tile))
    if unlinked:
        raise ZooError(
            f"The values of {next(iter(unlinked)).name} suggest other units, an offset or another band order than "
            f"those of {first.name}. Convert one of them. If both are right, pass --no-check-values "
            "(Scene.check_values=False)."
        )


def _add_distribution(bands: BandConfig, tile: Cube) -> BandConfig:
    return bands.model_copy(update={"distribution": BandDistribution.from_sample(read_sample(tile))})
