"""The steps that use training labels outside the training loop."""

from collections.abc import Sequence

import numpy as np
import torch

from zoo.core.pixels.interfaces import (
    ClassifierSample,
    FittedHead,
    LabelledPixels,
    Transform,
    TuningSample,
    select_valid_pixels,
)
from zoo.core.raster import tiling
from zoo.core.raster.cube import FloatArray
from zoo.core.raster.tiling import LazyLayer, split_into_tiles
from zoo.core.runtime.device import Runtime
from zoo.pixels.features import WeightedFeatures
from zoo.pixels.inference import embed_pixels
from zoo.pixels.joined import JoinedLayer
from zoo.pixels.module import PixelClassifier
from zoo.pixels.streams import LabelledDomain
from zoo.pixels.training_data import SharedScene

MAX_TRANSFORM_TUNING_PIXELS = 400
REFINER_TUNING_TILE_SIZE, REFINER_TUNING_TILE_COUNT = 160, 12
SCENE_SAMPLE_SIZE, SCENE_SAMPLE_TILE_COUNT = 6000, 8


def tune_transform(transform: Transform, features: LazyLayer | JoinedLayer, pixels: LabelledPixels) -> WeightedFeatures:
    """Tunes `transform` on one pixel of each connected patch, and returns the network's input."""
    first_of_group = pixels[np.unique(pixels.groups, return_index=True)[1]]
    sample = first_of_group.sample_class_balanced(MAX_TRANSFORM_TUNING_PIXELS)
    transform.tune(features.read_pixels(sample.rows, sample.cols, "Computing features"), sample.classes)
    return WeightedFeatures(features, transform)


def fit_head(classifier: PixelClassifier, domain: LabelledDomain, runtime: Runtime) -> None:
    if isinstance(head := classifier.network.head, FittedHead):
        sample = domain.pixels.sample_class_balanced(head.capacity)
        embeddings = embed_pixels(classifier, domain.features, sample.pixels, runtime)
        head.fit(embeddings, torch.from_numpy(sample.classes).to(runtime.device))


def fit_feature_classifier(classifier: PixelClassifier, scenes: Sequence[SharedScene], domain: LabelledDomain) -> None:
    """`scenes` are the target and its shared sources, and `domain` has their labels."""
    if not (part := classifier.feature_classifier):
        return
    pixels, target_height = domain.pixels, scenes[0].features.spectra.shape[0]
    source_pixels = pixels[pixels.rows >= target_height].sample_class_balanced(part.capacity // 2)
    target_pixels = pixels[pixels.rows < target_height].sample_class_balanced(part.capacity - len(source_pixels.rows))
    labelled = LabelledPixels.concatenate([target_pixels, source_pixels])
    target_features, *source_features = (classifier.transform.weighted(_sample_features(scene)) for scene in scenes)
    sample = ClassifierSample(
        domain.features.read_pixels(labelled.rows, labelled.cols),
        labelled.classes,
        labelled.groups,
        np.bincount(pixels.classes, minlength=classifier.class_count),
        target_features,
    )
    if source_features:
        sample = sample._replace(is_source=labelled.rows >= target_height, source_features=np.vstack(source_features))
    part.fit(sample)


def _sample_features(scene: SharedScene) -> FloatArray:
    """Returns random pixels of the tiles with the most labels, whose features are already computed, or of any tiles."""
    layer, rng = scene.features.unweighted, np.random.default_rng(0)
    tiles = split_into_tiles(layer.shape, tiling.TILE_SIZE, tiling.TILE_SIZE)
    pixels = scene.pixels
    if not len(pixels.rows):
        pixels = scene.scene.statistics.unlabelled_pixels.sample_class_balanced(4 * SCENE_SAMPLE_TILE_COUNT)
    tiles = pixels.select_densest_windows(tiles, SCENE_SAMPLE_TILE_COUNT)
    total_area = sum((rows.stop - rows.start) * (cols.stop - cols.start) for rows, cols in tiles)
    samples = (select_valid_pixels(layer[tile]) for tile in tiles)
    return np.concatenate([valid[rng.random(len(valid)) < SCENE_SAMPLE_SIZE / total_area] for valid in samples])


def tune_refiner(classifier: PixelClassifier, scenes: Sequence[SharedScene]) -> None:
    if not classifier.refiner:
        return
    samples = []
    for scene in scenes:
        features = WeightedFeatures(scene.features.unweighted, classifier.transform)
        tiles = split_into_tiles(features.shape, REFINER_TUNING_TILE_SIZE, REFINER_TUNING_TILE_SIZE)
        samples += [
            TuningSample(scene.features.read_guide(tile), features[tile], scene.pixels.crop_to_window(tile))
            for tile in scene.pixels.select_densest_windows(tiles, REFINER_TUNING_TILE_COUNT)
        ]
    classifier.refiner.tune(samples, classifier.class_count)
