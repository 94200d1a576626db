"""Suggesting the pixels to label next."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo.core.errors import ZooError
from zoo.core.pixels.candidates import Candidates, Strategy
from zoo.core.pixels.predictions import PixelPredictions
from zoo.core.pixels.suggestions import Suggestions
from zoo.core.progress import track_progress
from zoo.core.raster import tiling
from zoo.core.raster.labels import Labels
from zoo.models.notes import log_notes
from zoo.models.strategies import MAX_CANDIDATES, apply_strategy
from zoo.pixels.features import WeightedFeatures
from zoo.pixels.inputs import read_mask
from zoo.pixels.prediction import ScenePrediction


def suggest_pixels(prediction: ScenePrediction, count: int, within: Any, strategy: Strategy) -> Suggestions:
    """Returns up to `count` untrained pixels under the mask `within`, as selected by `strategy`."""
    scene, cube = prediction.input, prediction.input.spectra.cube
    if not prediction.holdout.is_target(scene.fingerprint):
        raise ZooError(
            f"{cube.name} does not hold the values that the model was fitted to. "
            "Give that scene with --target (target=...), or fit to this one first."
        )
    trained = prediction.holdout.list_trained_pixels(scene.fingerprint, scene.labels)
    features = WeightedFeatures(prediction.features.unweighted, prediction.classifier.transform)
    candidates = sample_candidates(features, prediction.layer, trained, read_mask(scene.scene, within, cube))
    if not len(candidates):
        raise ZooError("Every pixel that could be suggested has trained or has no data. Allow a wider area.")
    if len(candidates) < count:
        log_notes([f"Only {len(candidates):,} pixels are left to suggest."])
    selected = apply_strategy(strategy, candidates, min(count, len(candidates)))
    names = [prediction.legend.names[index] for index in candidates.classes[selected]]
    rows, cols, confidence = candidates.rows[selected], candidates.cols[selected], candidates.confidence[selected]
    return Suggestions(cube, rows, cols, names, confidence)


def sample_candidates(
    features: WeightedFeatures, predictions: tiling.LazyLayer, trained: Sequence[Labels], within: Labels | None
) -> Candidates:
    """Returns a uniform sample of at most `MAX_CANDIDATES` valid pixels, by keeping the lowest random keys."""
    rng = np.random.default_rng(0)
    pixels, keys = np.empty((0, 2), np.int64), np.empty(0)
    tiles = tiling.split_into_tiles(predictions.shape, tiling.TILE_SIZE, tiling.TILE_SIZE)
    for tile in track_progress(tiles, "Mapping"):
        is_allowed = np.True_ if within is None else _rasterise_pixels([within], tile)
        if not is_allowed.any():
            continue
        is_valid = ~np.isnan(PixelPredictions.from_channels(predictions[tile]).class_index)
        eligible = np.argwhere(is_allowed & is_valid & ~_rasterise_pixels(trained, tile)) + [s.start for s in tile]
        pixels, keys = np.concatenate([pixels, eligible]), np.concatenate([keys, rng.random(len(eligible))])
        lowest = np.argsort(keys)[:MAX_CANDIDATES]
        pixels, keys = pixels[lowest], keys[lowest]
    rows, cols = pixels.T
    predicted = PixelPredictions.from_channels(predictions.read_pixels(rows, cols))
    class_indices = predicted.class_index.astype(np.int64)
    return Candidates(rows, cols, features.read_pixels(rows, cols), class_indices, predicted.confidence)


def _rasterise_pixels(pixel_sets: Sequence[Labels], tile: tiling.Window) -> NDArray[np.bool_]:
    """Returns a mask (h, w) of the pixels of `tile` that are in any of `pixel_sets`."""
    rows, cols = tile
    mask = np.zeros((rows.stop - rows.start, cols.stop - cols.start), bool)
    for pixels in pixel_sets:
        in_strip = pixels[np.arange(*np.searchsorted(pixels.rows, [rows.start, rows.stop]))]
        in_tile = in_strip[(cols.start <= in_strip.cols) & (in_strip.cols < cols.stop)]
        mask[in_tile.rows - rows.start, in_tile.cols - cols.start] = True
    return mask
