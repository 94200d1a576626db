"""Estimating accuracy from the training labels."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from zoo.core.pixels.predictions import CHANNEL_COUNT, PixelPredictions
from zoo.core.raster.cube import FloatArray, IntArray
from zoo.core.raster.labels import Labels
from zoo.core.raster.tiling import split_into_tiles
from zoo.core.runtime.device import Runtime
from zoo.core.selection import LEAVE_OUT
from zoo.pixels.evaluation import ScoredPixels
from zoo.pixels.inference import classify_features, classify_scene
from zoo.pixels.initialisation import PixelPlan
from zoo.pixels.module import PixelClassifier
from zoo.pixels.training import train_classifier
from zoo.pixels.training_data import TrainingData

MAX_SCORED_TILES, MAX_SCORED_LABELS = 4, 50_000


@dataclass(eq=False)
class CrossValidation:
    """Scores each training label with a classifier that saw neither it nor the rest of its polygon."""

    plan: PixelPlan
    data: TrainingData
    seed: int
    folds: IntArray
    """The fold of each of the target's labels. A label of fold −1 always trains."""
    classifier: PixelClassifier
    """The one that was fitted to all the labels."""
    _scores: ScoredPixels | None = None

    @property
    def is_feature_classifier_dominant(self) -> bool:
        return bool(self.classifier.feature_classifier and self.classifier.feature_classifier.weight > 0.5)

    def select_scored(self) -> NDArray[np.bool_]:
        """Returns which labels are scored. To bound the cost, they are a sample of the tiles with the most labels."""
        target, is_scorable = self.data.target, self.folds >= 0
        pixels = target.pixels
        tiles = split_into_tiles(target.statistics.spectra.shape, self.classifier.tile_size, self.classifier.tile_size)
        densest = pixels[is_scorable].select_densest_windows(tiles, MAX_SCORED_TILES)
        is_scorable &= np.any([pixels.is_inside(tile) for tile in densest], axis=0)
        keys = np.random.default_rng(0).random(len(is_scorable))
        return np.asarray(is_scorable & (keys * is_scorable.sum() < MAX_SCORED_LABELS))

    def compute_scores(self, runtime: Runtime) -> ScoredPixels | None:
        """Returns the estimate, or None if no label can be scored. It is computed on the first call.

        A feature classifier that has most of the weight is validated alone, which trains no network and maps no tile.
        """
        self._scores = self._scores or self._score_folds(runtime, self.is_feature_classifier_dominant)
        return self._scores

    def compute_criteria(self, runtime: Runtime) -> dict[str, float]:
        """Returns the whole model's overall accuracy as a model selection criterion, unless no label can be scored."""
        is_partial = self.is_feature_classifier_dominant
        scores = self._score_folds(runtime, False) if is_partial else self.compute_scores(runtime)
        return {LEAVE_OUT: scores.metrics.oa} if scores else {}

    def _score_folds(self, runtime: Runtime, omits_network: bool) -> ScoredPixels | None:
        target, is_scored, plan = self.data.target, self.select_scored(), self.plan
        if not is_scored.any():
            return None
        if omits_network:
            plan = replace(plan, recipe=plan.recipe.model_copy(update={"objective": {}, "refiner": None}))
        channels = np.empty((len(target.labels), CHANNEL_COUNT), np.float32)
        for fold in np.unique(self.folds[is_scored]):
            train, is_test = target.labels[self.folds != fold], is_scored & (self.folds == fold)
            fold_data, test = replace(self.data, target=replace(target, labels=train)), target.labels[is_test]
            classifier = train_classifier(plan, fold_data, self.seed, runtime).classifier
            if omits_network:
                channels[is_test] = self._classify_pixels(classifier, test, runtime)
            else:
                layer = classify_scene(classifier, self.data.target_features, fold_data.target.pixels, runtime)
                channels[is_test] = layer.read_pixels(test.rows, test.cols)
        predictions = PixelPredictions.from_channels(channels[is_scored])
        return ScoredPixels(target.labels[is_scored], predictions, target.legend, cross_validated=True)

    def _classify_pixels(self, classifier: PixelClassifier, pixels: Labels, runtime: Runtime) -> FloatArray:
        features = self.data.target_features.unweighted.read_pixels(pixels.rows, pixels.cols)
        outputs = classify_features(classifier, features, runtime)
        probabilities, familiarity = outputs[:, :-1], outputs[:, -1]
        class_index = probabilities.argmax(1).astype(np.float32)
        return PixelPredictions(class_index, probabilities.max(1) * familiarity, class_index, familiarity).to_channels()
