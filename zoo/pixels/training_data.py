"""The inputs of training. No type here has a field for held-out labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from zoo.core.legend import Legend
from zoo.core.pixels.corrector import Corrector
from zoo.core.pixels.interfaces import LabelledPixels
from zoo.core.pixels.splits import label_connected_patches
from zoo.core.raster.labels import Labels
from zoo.pixels.features import SceneFeatures
from zoo.pixels.statistics import SceneStatistics


@dataclass(frozen=True, eq=False)
class TrainingScene:
    """A scene with its training labels only."""

    statistics: SceneStatistics
    labels: Labels
    legend: Legend

    @cached_property
    def pixels(self) -> LabelledPixels:
        return index_labels(self.labels, self.legend)


@dataclass(frozen=True, eq=False)
class SharedScene:
    """A scene with the target's legend, and its features by the target's transform."""

    scene: TrainingScene
    features: SceneFeatures

    @property
    def pixels(self) -> LabelledPixels:
        return self.scene.pixels


@dataclass(frozen=True, eq=False)
class TrainingData:
    target: TrainingScene
    target_features: SceneFeatures
    sources: Sequence[TrainingScene]
    """Each has its own transform and head."""
    shared_sources: Sequence[SharedScene] = ()
    corrector: Corrector | None = None
    """Fitted to the target."""


def index_labels(labels: Labels, legend: Legend) -> LabelledPixels:
    """Converts class ids to indices. Groups are connected patches, so the result is independent of the label format."""
    class_indices = np.searchsorted(legend.ids, labels.ids)
    return LabelledPixels(labels.rows, labels.cols, class_indices, label_connected_patches(labels))
