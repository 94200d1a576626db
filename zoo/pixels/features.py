"""The feature layers of a scene, computed lazily per tile."""

import math
from dataclasses import dataclass
from functools import partial
from threading import Lock
from typing import Any, Self

import numpy as np

from zoo.core.pixels.interfaces import Refiner, TilePart, Transform
from zoo.core.raster import tiling
from zoo.core.raster.bands import Spectra
from zoo.core.raster.cube import FloatArray, IntArray
from zoo.core.raster.tiling import Layer, LazyLayer, Window, get_strip_size
from zoo.pixels.joined import JoinedLayer


class SceneFeatures:
    """The output of `transform` and the guide of `refiner`, from one read of the cube. Neither depends on labels."""

    def __init__(self, spectra: Spectra, transform: Transform, refiner: Refiner | None) -> None:
        self.spectra, self.transform, self.refiner = spectra, transform, refiner
        parts: list[TilePart] = [transform, refiner] if refiner else [transform]
        size, reduced_width = spectra.shape[:2], sum(part.reduced_width for part in parts)
        self._reduced = LazyLayer(
            (*size, reduced_width), get_strip_size(spectra.cube.shape), partial(_reduce_strip, spectra, Lock(), parts)
        )
        self.unweighted = LazyLayer(
            (*size, transform.width),
            (tiling.TILE_SIZE, tiling.TILE_SIZE),
            transform.bind_scene(_LeadingChannels(self._reduced, transform.reduced_width)),
            (self._reduced, max(part.margin for part in parts)),
        )
        """The features before `Transform.weighted`."""

    def read_guide(self, window: Window) -> FloatArray:
        return self._reduced[window][..., self.transform.reduced_width :]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """The layers are a cache that holds locks and files, so copies of a model share them."""
        return self


@dataclass(frozen=True)
class WeightedFeatures:
    """The layer that the network reads: `unweighted` after the `weighted` step of a tuned `transform`."""

    unweighted: LazyLayer | JoinedLayer
    transform: Transform
    stride: int = 1
    """The layer has every `stride`-th row and column of `unweighted`."""

    @property
    def shape(self) -> tuple[int, int, int]:
        height, width, channel_count = self.unweighted.shape
        return math.ceil(height / self.stride), math.ceil(width / self.stride), channel_count

    def __getitem__(self, window: Window) -> FloatArray:
        rows, cols = (slice(span.start * self.stride, (span.stop - 1) * self.stride + 1) for span in window)
        return self.transform.weighted(self.unweighted[rows, cols][:: self.stride, :: self.stride])

    def read_pixels(self, rows: IntArray, cols: IntArray) -> FloatArray:
        """Returns the features (N, channels) of single pixels."""
        return self.transform.weighted(
            self.unweighted.read_pixels(self.stride * rows, self.stride * cols, "Computing features")
        )


@dataclass(frozen=True)
class _LeadingChannels:
    layer: Layer
    channel_count: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return *self.layer.shape[:2], self.channel_count

    def __getitem__(self, window: Window) -> FloatArray:
        return self.layer[window][..., : self.channel_count]


def _reduce_strip(spectra: Spectra, read_lock: Lock, parts: list[TilePart], strip: Window) -> FloatArray:
    with read_lock:  # An open file is not thread-safe.
        values = spectra[strip]
    return np.concatenate([part.reduce(values) for part in parts], axis=2)
