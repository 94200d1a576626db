"""A sample of a scene's small neighbourhoods, which describe its values and their local contrast."""

import math

import numpy as np

from zoo.core.raster.cube import FloatArray
from zoo.core.raster.distribution import MAX_FULL_READ_VALUES, MAX_SAMPLE_VALUES, list_grid_windows
from zoo.core.raster.tiling import Layer, Window, get_strip_size, split_into_tiles

NEIGHBOURHOOD_SIZE = 5
SAMPLE_SIZE = 2000
MIN_GRID_SAMPLE_SIZE = 400
"""If a large scene's grid of windows has fewer neighbourhoods with data, the whole scene is read."""


def sample_neighbourhoods(spectra: Layer) -> FloatArray:
    """Returns a reproducible sample (N, 25, bands) of the 5 × 5 squares that have data in every pixel."""
    sample_size = min(SAMPLE_SIZE, 3 * MAX_SAMPLE_VALUES // (NEIGHBOURHOOD_SIZE**2 * spectra.shape[2]))
    if math.prod(spectra.shape) > MAX_FULL_READ_VALUES:
        sample = _sample_windows(spectra, list_grid_windows(spectra.shape, 4 * NEIGHBOURHOOD_SIZE), sample_size)
        if len(sample) >= min(MIN_GRID_SAMPLE_SIZE, sample_size):
            return sample
    height, width = get_strip_size(spectra.shape)
    strips = split_into_tiles(spectra.shape, max(height, 2 * NEIGHBOURHOOD_SIZE), width)
    return _sample_windows(spectra, strips, sample_size)


def _sample_windows(spectra: Layer, windows: list[Window], sample_size: int) -> FloatArray:
    """Keeps the neighbourhoods with the lowest random keys, so that memory does not grow with `windows`."""
    rng, steps = np.random.default_rng(0), np.indices((NEIGHBOURHOOD_SIZE,) * 2).reshape(2, -1)
    sample, keys = np.empty((0, steps.shape[1], spectra.shape[2]), np.float32), np.empty(0)
    for window in windows:
        values = spectra[window]
        if min(values.shape[:2]) < NEIGHBOURHOOD_SIZE:
            continue
        squares = np.lib.stride_tricks.sliding_window_view(np.isnan(values[..., 0]), (NEIGHBOURHOOD_SIZE,) * 2)
        corners = 2 * np.argwhere(~squares[::2, ::2].any(axis=(2, 3)))
        keys = np.concatenate([keys, rng.random(len(corners))])
        lowest = np.sort(np.argsort(keys)[:sample_size])
        rows, cols = corners[lowest[lowest >= len(sample)] - len(sample)].T
        added = values[rows[:, None] + steps[0], cols[:, None] + steps[1]]
        sample, keys = np.concatenate([sample[lowest[lowest < len(sample)]], added]), keys[lowest]
    return sample
