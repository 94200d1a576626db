"""Applying a pixel classifier to a scene's features, tile by tile."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import uniform_filter
from torch import Tensor

from zoo.core.errors import ZooError
from zoo.core.nn.network import Batch
from zoo.core.pixels.interfaces import LabelledPixels, Locator
from zoo.core.pixels.predictions import CHANNEL_COUNT, PixelPredictions
from zoo.core.raster.cube import FloatArray, IntArray
from zoo.core.raster.tiling import MAX_CONCURRENT_TILES, Layer, LazyLayer, Window, expand_window, read_padded
from zoo.core.runtime.device import Runtime
from zoo.pixels.features import SceneFeatures, WeightedFeatures
from zoo.pixels.module import PixelClassifier
from zoo.pixels.patches import create_batch, read_windows

CPU_BATCH_PIXELS, GPU_BATCH_PIXELS = 5_200, 330_000
"""The window pixels in a batch. On a CPU, a batch should fit in the cache."""
MAX_CONCURRENT_CLASSES = 64
"""With more classes, two tiles of probabilities would exceed the memory limit."""
OTHER_SCENE_ODDS_FACTOR = 64
"""On the odds of familiarity in a corrected scene, where even well-classified pixels are far from the labels."""


def classify_scene(
    classifier: PixelClassifier,
    features: SceneFeatures,
    training_pixels: LabelledPixels,
    runtime: Runtime,
    batch_size: int | None = None,
    keep_probabilities: bool = False,
) -> LazyLayer:
    """Returns a layer of `PixelPredictions` channels. Each tile is computed when it is first read.

    `keep_probabilities` appends the refined probability of each class as further channels.
    """
    if isinstance(classifier.network.head, Locator) and not len(training_pixels.rows):
        raise ZooError(
            f"The head {classifier.recipe.head.name!r} classifies by the position of the training pixels, and none is "
            f"known in {features.spectra.cube.name}. It maps only the scene that it was fitted to, with that run's "
            "split.json beside the checkpoint. Fit it to this scene, or choose a method that reads spectra."
        )
    tiles = _TileClassifier(classifier, features, training_pixels, runtime, batch_size)
    size, tile_shape = features.spectra.shape[:2], (classifier.tile_size, classifier.tile_size)
    max_workers = MAX_CONCURRENT_TILES if classifier.class_count <= MAX_CONCURRENT_CLASSES else 1
    probabilities = LazyLayer(
        (*size, classifier.class_count + 1),
        tile_shape,
        tiles.compute_probabilities,
        (features.unweighted, 3 * classifier.recipe.window * classifier.recipe.stride),
        max_workers,
    )
    return LazyLayer(
        (*size, CHANNEL_COUNT + keep_probabilities * classifier.class_count),
        tile_shape,
        lambda tile: tiles.refine_probabilities(probabilities, tile, keep_probabilities),
        (probabilities, tiles.refiner_margin),
        max_workers,
    )


@torch.no_grad()
def embed_pixels(classifier: PixelClassifier, features: Layer, pixels: IntArray, runtime: Runtime) -> Tensor:
    """Returns the head's input (N, width) at `pixels` (N, 2), from the same windows that `classify_tile` uses."""
    recipe, network, embeddings = classifier.recipe, classifier.network.eval(), []
    for chunk in torch.from_numpy(pixels).split(_get_batch_size(runtime, recipe.window)):
        offsets = chunk % recipe.window if recipe.dense else torch.full_like(chunk, recipe.window // 2)
        batch = create_batch(read_windows(features, chunk.numpy(), offsets, recipe.window), offsets, recipe)
        with runtime.select_linear_backend():
            embeddings.append(network.embed(batch.to(runtime.device))[0])
    return torch.cat(embeddings)


@torch.inference_mode()
def classify_tile(
    classifier: PixelClassifier, features: Layer, tile: Window, runtime: Runtime, batch_size: int | None = None
) -> FloatArray:
    """Returns the network's class probabilities (h, w, classes) for `tile`.

    Dense windows do not overlap and are aligned with the scene's origin, so `tile` must start at a multiple of the
    window size. Otherwise each pixel has its own window.
    """
    network, is_dense, size = classifier.network.eval(), classifier.recipe.dense, classifier.recipe.window
    rows, cols = tile
    height, width = rows.stop - rows.start, cols.stop - cols.start
    stride, padding = (size, 0) if is_dense else (1, size // 2)
    padded = read_padded(features, rows.start - padding, cols.start - padding, height + size - 1, width + size - 1)
    # A view (row_count, col_count, size, size, C): only the windows of one batch are copied.
    windows = torch.from_numpy(padded).to(runtime.device).unfold(0, size, stride).unfold(1, size, stride)
    windows = windows.permute(0, 1, 3, 4, 2)
    row_count, col_count = windows.shape[:2]
    logits = []
    all_indices = torch.arange(row_count * col_count, device=runtime.device)
    for indices in all_indices.split(batch_size or _get_batch_size(runtime, size)):
        x = windows[indices // col_count, indices % col_count].contiguous().permute(0, 3, 1, 2)
        with runtime.select_linear_backend():
            logits.append(network.forward_dense(x) if is_dense else network(Batch(x)).logits)
    grid = torch.cat(logits).reshape(row_count, col_count, stride, stride, -1).transpose(1, 2)
    return grid.reshape(row_count * stride, col_count * stride, -1)[:height, :width].softmax(2).cpu().numpy()


@torch.inference_mode()
def classify_features(classifier: PixelClassifier, features: FloatArray, runtime: Runtime) -> FloatArray:
    """Returns the feature classifier's probabilities and familiarity (N, classes + 1) for unweighted `features`."""
    assert classifier.feature_classifier is not None
    outputs, batch_size = np.empty((len(features), classifier.class_count + 1), np.float32), _get_batch_size(runtime, 2)
    for start in range(0, len(features), batch_size):
        batch = torch.from_numpy(classifier.transform.weighted(features[start : start + batch_size]))
        with runtime.select_linear_backend():
            output = classifier.feature_classifier.forward(batch.to(runtime.device))
        outputs[start : start + batch_size] = torch.column_stack(output).cpu().numpy()
    return outputs


@dataclass(frozen=True, eq=False)
class _TileClassifier:
    classifier: PixelClassifier
    features: SceneFeatures
    training_pixels: LabelledPixels
    runtime: Runtime
    batch_size: int | None

    @property
    def refiner_margin(self) -> int:
        return self.classifier.refiner.margin if self.classifier.refiner else 0

    def compute_probabilities(self, tile: Window) -> FloatArray:
        """Returns (h, w, classes + 1): the unrefined probabilities and then the familiarity, with NaN at no-data."""
        features = self.features.unweighted[tile]
        is_valid = ~np.isnan(features[..., 0])
        channels = np.ones((*is_valid.shape, self.classifier.class_count + 1), np.float32)
        if (part := self.classifier.feature_classifier) and is_valid.any():
            pixels = features.reshape(is_valid.size, -1) if is_valid.all() else features[is_valid]
            channels[is_valid] = classify_features(self.classifier, pixels, self.runtime)
            del features, pixels
            channels[..., :-1] *= part.weight
            network_probabilities = self._run_smoothed_network(tile)
            network_probabilities *= 1 - part.weight
            channels[..., :-1] += network_probabilities
        elif is_valid.any():
            del features
            channels[..., :-1] = self._run_network(tile)
        if not np.isfinite(channels).all():
            raise ZooError(
                f"The network's scores on {self.features.spectra.cube.name} are not finite. Check the scene for huge "
                "fill values that its header does not declare as no-data, or fit again with a lower training.lr."
            )
        if corrector := self.classifier.corrector:
            channels[..., -1] = float(corrector.reliability) * _adjust_familiarity(channels[..., -1], self.features)
        channels[~is_valid] = np.nan
        return channels

    def refine_probabilities(self, probabilities: Layer, tile: Window, keep_probabilities: bool) -> FloatArray:
        """Returns the `PixelPredictions` channels (h, w, 4) of `tile`, and with `keep_probabilities` one per class."""
        expanded, inner = expand_window(tile, self.refiner_margin, probabilities.shape)
        unrefined, familiarity = np.split(probabilities[expanded], [self.classifier.class_count], axis=2)
        refined = unrefined
        if refiner := self.classifier.refiner:
            guide = self.features.read_guide(expanded)
            refined = refiner.forward(unrefined, guide, self.training_pixels.crop_to_window(expanded))
        unrefined, refined = unrefined[inner], refined[inner]
        class_index, unrefined_index = (scores.argmax(2).astype(np.float32) for scores in (refined, unrefined))
        factor = familiarity[inner][..., 0]
        channels = PixelPredictions(
            class_index, refined.max(2).clip(0, 1) * factor, unrefined_index, factor
        ).to_channels()
        if keep_probabilities:
            channels = np.concatenate([channels, refined.clip(0, 1)], axis=2)
        channels[np.isnan(unrefined[..., 0])] = np.nan
        return channels

    def _run_network(self, tile: Window) -> FloatArray:
        if isinstance(head := self.classifier.network.head, Locator):
            return head.locate(tile, self.training_pixels)
        weighted = WeightedFeatures(self.features.unweighted, self.classifier.transform)
        return classify_tile(self.classifier, weighted, tile, self.runtime, self.batch_size)

    def _run_smoothed_network(self, tile: Window) -> FloatArray:
        """A dense network's errors change at the borders of its windows. A mean over one window removes that grid."""
        if not self.classifier.recipe.dense or isinstance(self.classifier.network.head, Locator):
            return self._run_network(tile)
        size, stride = self.classifier.recipe.window, self.classifier.recipe.stride
        features = WeightedFeatures(self.features.unweighted, self.classifier.transform, stride)
        rows, cols = (np.arange(span.start, span.stop) // stride for span in tile)
        # Windows are aligned with the scene's origin, so that the result does not depend on the tile.
        aligned = (slice(indices[0] // size * size, (indices[-1] // size + 1) * size) for indices in (rows, cols))
        expanded, _ = expand_window((next(aligned), next(aligned)), size, features.shape)
        probabilities = classify_tile(self.classifier, features, expanded, self.runtime, self.batch_size)
        smoothed = uniform_filter(probabilities, (size, size, 1))
        return np.asarray(smoothed.take(rows - expanded[0].start, axis=0).take(cols - expanded[1].start, axis=1))


def _adjust_familiarity(familiarity: FloatArray, features: SceneFeatures) -> FloatArray:
    if not (correction := features.spectra.correction):
        return familiarity
    scaled = OTHER_SCENE_ODDS_FACTOR * familiarity
    return correction.reliability * scaled / (scaled + 1 - familiarity)


def _get_batch_size(runtime: Runtime, window_size: int) -> int:
    return max(1, (CPU_BATCH_PIXELS if runtime.device.type == "cpu" else GPU_BATCH_PIXELS) // window_size**2)
