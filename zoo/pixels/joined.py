"""Several scenes of the same features as one layer, so that their labels train one classifier."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from zoo.core.pixels.interfaces import LabelledPixels
from zoo.core.raster.cube import FloatArray, IntArray
from zoo.core.raster.tiling import LazyLayer, Window, read_padded

MIN_GAP = 64
"""The no-data rows between two scenes, which no window spans."""


class JoinedLayer:
    """The `layers` below each other, the first at the origin. Each starts at a multiple of `window_size` rows."""

    def __init__(self, layers: Sequence[LazyLayer], window_size: int) -> None:
        self.layers = layers
        heights = [math.ceil((layer.shape[0] + MIN_GAP) / window_size) * window_size for layer in layers]
        self.tops: list[int] = np.cumsum([0, *heights[:-1]]).tolist()
        self.shape = self.tops[-1] + layers[-1].shape[0], max(layer.shape[1] for layer in layers), layers[0].shape[2]

    def __getitem__(self, window: Window) -> FloatArray:
        """`window` must overlap a scene. Its other pixels, and no-data, are 0."""
        rows, cols = window
        index = int(np.searchsorted(self.tops, rows.stop)) - 1
        top, height, width = rows.start - self.tops[index], rows.stop - rows.start, cols.stop - cols.start
        return read_padded(self.layers[index], top, cols.start, height, width)

    def read_pixels(self, rows: IntArray, cols: IntArray, description: str) -> FloatArray:
        values = np.empty((len(rows), self.shape[2]), np.float32)
        for layer, top in zip(self.layers, self.tops, strict=True):
            is_inside = (top <= rows) & (rows < top + layer.shape[0])
            values[is_inside] = layer.read_pixels(rows[is_inside] - top, cols[is_inside], description)
        return values

    def join_pixels(self, pixel_sets: Sequence[LabelledPixels]) -> LabelledPixels:
        """Returns the pixels of each layer in this layer's coordinates, with distinct groups."""
        first_groups = np.cumsum([0, *(pixels.groups.max(initial=-1) + 1 for pixels in pixel_sets)])
        return LabelledPixels.concatenate(
            [
                replace(pixels, rows=pixels.rows + top, groups=pixels.groups + first_group)
                for pixels, top, first_group in zip(pixel_sets, self.tops, first_groups, strict=False)
            ]
        )
