"""The report's section on the sources that share the head: their shift from the target, and what adaptation changed."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from zoo.core.legend import Legend
from zoo.core.pixels.predictions import PixelPredictions
from zoo.core.raster.bands import Spectra
from zoo.core.raster.cube import FloatArray
from zoo.core.raster.neighbourhoods import sample_neighbourhoods
from zoo.core.raster.tiling import Window, split_into_tiles
from zoo.core.runtime.device import Runtime
from zoo.pixels.features import SceneFeatures
from zoo.pixels.inference import classify_scene
from zoo.pixels.initialisation import PixelPlan
from zoo.pixels.prediction import ScenePrediction
from zoo.pixels.training import train_classifier
from zoo.pixels.training_data import SharedScene, TrainingData

MAX_COMPARED_SIZE = 1000
"""The height and width of the window that is mapped again without adaptation."""
MAX_LISTED_BANDS = 16


class BandShift(NamedTuple):
    name: str
    source_mean: float
    target_mean: float
    before: float
    """The difference of the means, in standard deviations of the source."""
    after: float
    """The same, after the correction."""


@dataclass(frozen=True, eq=False)
class SceneShift:
    plan: PixelPlan
    data: TrainingData
    seed: int

    def compute_context(self, prediction: ScenePrediction, runtime: Runtime) -> dict[str, Any]:
        """Returns the variables of shift.html.jinja for the target's `prediction`. It trains a second classifier."""
        target, window = self.data.target, self._select_window()
        classifier = train_classifier(*self._remove_adaptation(), self.seed, runtime).classifier
        layers = classify_scene(classifier, self.data.target_features, target.pixels, runtime), prediction.layer
        unadapted, adapted = (PixelPredictions.from_channels(layer[window]).class_index for layer in layers)
        sources = [source.features.spectra for source in self.data.shared_sources]
        source_ids = np.concatenate([source.scene.labels.ids for source in self.data.shared_sources])
        return {
            "bands": [(source.cube.name, _compare_bands(source, target.statistics.spectra)) for source in sources],
            "unadapted": _render_classes(unadapted, target.legend),
            "adapted": _render_classes(adapted, target.legend),
            "window": None if adapted.shape == prediction.layer.shape[:2] else window,
            "changed_percent": 100 * np.mean((adapted != unadapted)[np.isfinite(adapted)]),
            "source_counts": [np.count_nonzero(source_ids == class_id) for class_id in target.legend.ids],
        }

    def _remove_adaptation(self) -> tuple[PixelPlan, TrainingData]:
        """Returns the plan without the terms that read unlabelled pixels, and the data with uncorrected sources."""
        recipe, features, sources = self.plan.recipe, self.data.target_features, []
        objective = {name: term for name, term in recipe.objective.items() if term.on in ("target", "source")}
        for source in self.data.shared_sources:
            spectra = replace(source.features.spectra, correction=None)
            scene = replace(source.scene, statistics=replace(source.scene.statistics, spectra=spectra))
            uncorrected = SharedScene(scene, SceneFeatures(spectra, features.transform, features.refiner))
            sources.append(uncorrected if source.features.spectra.correction else source)
        plan = replace(self.plan, recipe=recipe.model_copy(update={"objective": objective, "corrector": None}))
        data = replace(self.data, shared_sources=sources, corrector=None)
        if len(data.target.labels):
            return plan, data
        first, *others = sources  # Parts such as `kernel` would self-train on a target without labels.
        return plan, replace(data, target=first.scene, target_features=first.features, shared_sources=others)

    def _select_window(self) -> Window:
        """Returns the window with the most data."""
        statistics = self.data.target.statistics
        windows = split_into_tiles(statistics.spectra.shape, MAX_COMPARED_SIZE, MAX_COMPARED_SIZE)
        return statistics.unlabelled_pixels.select_densest_windows(windows, 1)[0]


def _compare_bands(source: Spectra, target: Spectra) -> list[BandShift]:
    """Returns the shift of up to `MAX_LISTED_BANDS` evenly spaced bands, or none for a scene too small to sample."""
    original, target_sample = sample_neighbourhoods(replace(source, correction=None)), sample_neighbourhoods(target)
    if not (len(original) and len(target_sample)):
        return []
    target_means = target_sample.mean(axis=(0, 1))
    before, after = (
        (target_means - sample.mean(axis=(0, 1))) / (sample.std(axis=(0, 1)) + 1e-12)
        for sample in (original, source.correction.apply(original) if source.correction else original)
    )
    names = [_get_band_name(target, band) for band in target.bands.kept_indices]
    rows = list(map(BandShift, names, original.mean(axis=(0, 1)), target_means, before, after))
    return rows[:: math.ceil(len(rows) / MAX_LISTED_BANDS)]


def _get_band_name(spectra: Spectra, band: int) -> str:
    names, wavelengths = spectra.bands.names, spectra.bands.wavelengths
    if wavelengths and wavelengths[band]:
        return f"{wavelengths[band]:.0f} nm"
    return (names and names[band]) or str(band + 1)


def _render_classes(class_indices: FloatArray, legend: Legend) -> Image.Image:
    colours = legend.colours[np.nan_to_num(class_indices).astype(int)]
    return Image.fromarray(np.dstack([colours, 255 * np.isfinite(class_indices)]).astype(np.uint8))
