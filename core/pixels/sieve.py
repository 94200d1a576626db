"""A minimum mapping unit: merging the small regions of a class map into their neighbours, window by window."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo.core.errors import ZooError
from zoo.core.pixels.predictions import PixelPredictions
from zoo.core.progress import track_progress
from zoo.core.raster.cube import FloatArray
from zoo.core.raster.tiling import Layer, Window, create_storage, expand_window, get_strip_size, split_into_tiles

MAX_MIN_PIXELS = 1_000_000
TILE_SIZE = 2048
MIN_MARGIN, MAX_MARGIN = 64, 1024

type ClassNumbers = NDArray[np.uint16]
"""Each pixel's class index plus 1, or 0 if it has no class."""


@dataclass(frozen=True, eq=False)
class SievedPredictions:
    """A layer of `predictions` with the classes in `class_numbers`. An unclassified pixel has the class index −1.

    The probability of a class other than the most probable one, whose probability is p, is at most min(p, 1 − p).
    That bound replaces p in the confidence of a pixel whose class changed.
    """

    predictions: Layer
    class_numbers: Layer

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.predictions.shape

    def __getitem__(self, window: Window) -> FloatArray:
        channels, class_index = self.predictions[window].copy(), self.class_numbers[window][..., 0] - 1
        original = PixelPredictions.from_channels(channels)  # Its fields are views of `channels`.
        is_changed = (class_index >= 0) & (class_index != original.class_index)
        confidence = original.confidence[is_changed]
        original.confidence[is_changed] = (original.familiarity[is_changed] - confidence).clip(0, confidence)
        np.copyto(original.class_index, class_index, where=~np.isnan(original.class_index))
        return channels


def check_min_pixels(min_pixels: Any) -> int:
    if not hasattr(min_pixels, "__index__") or not 1 <= min_pixels <= MAX_MIN_PIXELS:
        raise ZooError(f"min_pixels must be an integer from 1 to {MAX_MIN_PIXELS:,}; got {min_pixels!r}.")
    return int(min_pixels)


def sieve_predictions(
    predictions: Layer, read_class_numbers: Callable[[Window], ClassNumbers], min_pixels: int
) -> SievedPredictions:
    """Gives each 4-connected region of fewer than `min_pixels` pixels the class of its largest neighbour."""
    shape = predictions.shape
    class_numbers = create_storage((*shape[:2], 1))
    for strip in split_into_tiles(shape, *get_strip_size(shape)):
        class_numbers[strip] = read_class_numbers(strip)[..., None].astype(np.float32)
    tiles = split_into_tiles(shape, TILE_SIZE, TILE_SIZE)
    margin = min(max(2 * min_pixels, MIN_MARGIN), MAX_MARGIN)
    for tile in track_progress(tiles, "Sieving", len(tiles)):
        window, _ = expand_window(tile, margin, shape)
        values = class_numbers[window][..., 0].astype(np.uint16)
        is_included = (values > 0) & ~_find_truncated_regions(values, window, shape, min_pixels)
        class_numbers[window] = _sieve_window(values, is_included, min_pixels)[..., None].astype(np.float32)
    return SievedPredictions(predictions, class_numbers)


def _find_truncated_regions(
    values: ClassNumbers, window: Window, shape: tuple[int, ...], min_pixels: int
) -> NDArray[np.bool_]:
    """Returns a mask of the regions that are small within `window` and may continue outside it."""
    from skimage.measure import label

    rows, cols = window
    is_inner_edge = rows.start > 0, rows.stop < shape[0], cols.start > 0, cols.stop < shape[1]
    if not any(is_inner_edge):
        return np.zeros(values.shape, bool)
    regions = label(values, connectivity=1)
    sizes = np.bincount(regions.ravel())
    is_truncated = np.zeros(len(sizes), bool)
    for edge, is_inner in zip((regions[0], regions[-1], regions[:, 0], regions[:, -1]), is_inner_edge, strict=True):
        is_truncated[edge] |= is_inner
    return np.asarray((is_truncated & (sizes < min_pixels))[regions])


def _sieve_window(values: ClassNumbers, is_included: NDArray[np.bool_], min_pixels: int) -> ClassNumbers:
    """GDAL merges only into a region of `min_pixels`. If there is none, sieving at half that size grows some."""
    sieved = _sieve_until_stable(values, is_included, min_pixels)
    if min_pixels <= 2 or not np.array_equal(sieved, values):
        return sieved
    return _sieve_until_stable(_sieve_window(values, is_included, (min_pixels + 1) // 2), is_included, min_pixels)


def _sieve_until_stable(values: ClassNumbers, is_included: NDArray[np.bool_], min_pixels: int) -> ClassNumbers:
    """One pass of GDAL's sieve leaves two small regions unchanged if each is the other's largest neighbour."""
    from rasterio.features import sieve

    while min_pixels <= values.size:
        sieved = sieve(values, min_pixels, mask=is_included).reshape(values.shape)
        if np.array_equal(sieved, values):
            break
        values = sieved
    return values
