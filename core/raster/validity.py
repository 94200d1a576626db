"""One pass over a large raster, for its no-data mask and a sample of its pixels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from zoo.core.progress import track_progress
from zoo.core.raster.cube import Cube, FloatArray
from zoo.core.raster.tiling import Window, get_strip_size, split_into_tiles
from zoo.core.raster.zero_border import BitArray, find_zero_border

SAMPLED_VALUES = 1_000_000


@dataclass(frozen=True, eq=False)
class ValidityMask:
    """The pixels that have data, at one bit each."""

    bits: BitArray
    width: int

    def __getitem__(self, window: Window) -> NDArray[np.bool_]:
        rows, cols = window
        return np.unpackbits(self.bits[rows], axis=1, count=self.width).view(bool)[:, cols]


def scan_raster(cube: Cube, detects_zero_border: bool) -> tuple[ValidityMask, FloatArray]:
    """Returns the mask of the pixels that have a value in any band, and a sample of them as (bands, N)."""
    height, width, band_count = cube.shape
    bits, samples, has_zeros = np.empty((height, -(-width // 8)), np.uint8), [], False
    step = max(1, height * width * band_count // SAMPLED_VALUES) | 1
    for rows, cols in track_progress(split_into_tiles(cube.shape, *get_strip_size(cube.shape)), "Reading the raster"):
        values = cube[rows, cols]
        is_missing, is_zero = np.isnan(values[..., 0]), values[..., 0] == 0
        is_missing[is_missing] = np.isnan(values[is_missing]).all(axis=1)
        has_zeros = has_zeros or not values[is_zero].any(axis=1).all()
        bits[rows] = np.packbits(~is_missing, axis=1)
        samples.append(values.reshape(-1, band_count)[::step][~is_missing.ravel()[::step]])
    if detects_zero_border and has_zeros:
        for border in find_zero_border(cube, [list(range(band_count))]):
            bits &= ~border.bits
    return ValidityMask(bits, width), np.concatenate(samples).T
