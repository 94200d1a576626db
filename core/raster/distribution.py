"""The distribution of each band's values, from a sample of a scene."""

import math
from itertools import product
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from zoo.core.config import Config
from zoo.core.raster.cube import Cube, FloatArray
from zoo.core.raster.tiling import Window, get_strip_size, split_into_tiles

QUANTILES = 0.02, 0.25, 0.5, 0.75, 0.98
SAMPLE_PIXEL_COUNT = 10_000
MAX_SAMPLE_VALUES = 4_000_000
MAX_FULL_READ_VALUES = 32_000_000
GRID_SIZE, WINDOW_SIZE = 12, 8
MIN_WINDOW_COUNT = 24
"""If fewer of a large scene's sample windows have data, the whole scene is read."""
SIGNIFICANT_DIGITS = 5

Float32 = Annotated[float, Field(ge=-3.5e38, le=3.5e38)]
DoubleArray = NDArray[np.float64]


class BandDistribution(Config):
    quantiles: tuple[tuple[Float32, Float32, Float32, Float32, Float32] | None, ...]
    """Each band's `QUANTILES`, or None if the sample has no value of it."""
    byte_bands: tuple[int, ...] = ()
    """The zero-based indices of the bands whose values are all integers from 0 to 255."""

    @classmethod
    def from_sample(cls, pixels: FloatArray) -> Self:
        """`pixels` is (N, bands), with NaN for missing values."""
        columns = [column[np.isfinite(column)].astype(float) for column in pixels.T]
        return cls(
            quantiles=tuple(
                round_values(np.quantile(column, QUANTILES)) if len(column) else None for column in columns
            ),
            byte_bands=tuple(
                band for band, column in enumerate(columns) if (column == column.round().clip(0, 255)).all()
            ),
        )

    def to_array(self) -> DoubleArray:
        """Returns (bands, quantiles), with NaN for a band without values."""
        return np.array([row or [np.nan] * len(QUANTILES) for row in self.quantiles])


def round_values(values: DoubleArray) -> tuple[Any, ...]:
    """Returns `values` with `SIGNIFICANT_DIGITS`, which keeps config.json small."""
    return tuple(float(f"{value:.{SIGNIFICANT_DIGITS}g}") for value in values)


def read_sample(cube: Cube) -> FloatArray:
    """Returns a reproducible uniform sample (N, bands) of the pixels that have data.

    A large scene is read only in a grid of small windows.
    """
    if math.prod(cube.shape) > MAX_FULL_READ_VALUES:
        samples = [_select_valid_pixels(cube[window]) for window in list_grid_windows(cube.shape, WINDOW_SIZE)]
        if sum(len(sample) > 0 for sample in samples) >= MIN_WINDOW_COUNT:
            return np.concatenate(samples)
    pixel_count = min(SAMPLE_PIXEL_COUNT, MAX_SAMPLE_VALUES // cube.shape[2])
    rng, pixels, priorities = np.random.default_rng(0), np.empty((0, cube.shape[2]), np.float32), np.empty(0)
    for strip in split_into_tiles(cube.shape, *get_strip_size(cube.shape)):
        strip_pixels = _select_valid_pixels(cube[strip])
        pixels = np.concatenate([pixels, strip_pixels])
        priorities = np.concatenate([priorities, rng.random(len(strip_pixels))])
        if len(pixels) > pixel_count:
            selected = np.argpartition(priorities, pixel_count)[:pixel_count]
            pixels, priorities = pixels[selected], priorities[selected]
    return pixels


def list_grid_windows(shape: tuple[int, ...], size: int) -> list[Window]:
    """Returns one window per grid cell. Columns are jittered, and a grid row's windows share rows of the file."""
    (height, width, *_), rng, windows = shape, np.random.default_rng(0), []
    for row, col in product(range(GRID_SIZE), repeat=2):
        top, left = int((row + 0.5) * height / GRID_SIZE), int((col + rng.random()) * width / GRID_SIZE)
        windows.append((slice(top, min(top + size, height)), slice(left, min(left + size, width))))
    return windows


def _select_valid_pixels(values: FloatArray) -> FloatArray:
    pixels: FloatArray = values[~np.isnan(values).all(axis=2)]
    return pixels
