"""The initial state of a pixel classifier for a scene, from its recipe and any pretrained checkpoint."""

from collections.abc import Sequence

from zoo.core.legend import Legend
from zoo.core.pixels.interfaces import Refiner, Transform
from zoo.core.raster.neighbourhoods import sample_neighbourhoods
from zoo.core.recipe import PixelRecipe
from zoo.core.runtime.device import Runtime
from zoo.core.runtime.seeding import seed_rng
from zoo.models.plan import ModelPlan
from zoo.models.warm_start import load_matching_weights, warm_start_classifier
from zoo.pixels.features import SceneFeatures
from zoo.pixels.model_bands import has_model_bands
from zoo.pixels.module import PixelClassifier, build_classifier, build_corrector, build_refiner, build_transform
from zoo.pixels.shared_sources import SharedSource
from zoo.pixels.statistics import SceneStatistics
from zoo.pixels.training_data import SharedScene, TrainingData, TrainingScene

PixelPlan = ModelPlan[PixelRecipe]

SCENE_SPECIFIC_LAYERS = (
    "corrector.",
    "transform.",
    "refiner.",
    "feature_classifier.",
    "network.mapping.",
    "network.head.",
)


def matches_pretrained(plan: PixelPlan, statistics: SceneStatistics, legend: Legend) -> bool:
    """Whether the pretrained checkpoint has this architecture, these bands and these classes, so all of it applies."""
    if not (plan.pretrained and plan.keeps_architecture):
        return False
    stored = plan.pretrained.config
    return bool(
        stored.bands and has_model_bands(stored.bands, statistics.spectra) and stored.legend.has_same_classes(legend)
    )


def initialise_classifier(plan: PixelPlan, statistics: SceneStatistics, legend: Legend) -> PixelClassifier:
    """Returns a classifier on the CPU, with the pretrained weights that apply and random ones elsewhere."""
    classifier = build_classifier(plan.recipe, statistics.spectra.shape[2], len(legend), not plan.keeps_backbone)
    skip = () if matches_pretrained(plan, statistics, legend) else SCENE_SPECIFIC_LAYERS
    warm_start_classifier(plan, classifier, skip)
    return classifier


def prepare_training_data(
    plan: PixelPlan,
    target: TrainingScene,
    shared_sources: Sequence[SharedSource],
    separate_sources: Sequence[TrainingScene],
    seed: int,
    runtime: Runtime,
) -> TrainingData:
    """Fits the parts that need no labels, and opens the features of the target and its shared sources."""
    scenes = [TrainingScene(s.domain.statistics, s.domain.require_labels(), target.legend) for s in shared_sources]
    spectra = target.statistics.spectra
    # Components of an unlabelled target would omit the directions that separate the classes that it lacks.
    transform, refiner = _prepare_tile_parts(plan, target, [target] if len(target.labels) else scenes, seed, runtime)
    if corrector := build_corrector(plan.recipe, spectra.shape[2]):
        corrector.fit(sample_neighbourhoods(spectra))
        if not len(target.labels):
            corrector.reliability.fill_(max(scene.statistics.spectra.reliability for scene in scenes))
    shared = [SharedScene(scene, SceneFeatures(scene.statistics.spectra, transform, refiner)) for scene in scenes]
    return TrainingData(target, SceneFeatures(spectra, transform, refiner), separate_sources, shared, corrector)


def _prepare_tile_parts(
    plan: PixelPlan, target: TrainingScene, scenes: Sequence[TrainingScene], seed: int, runtime: Runtime
) -> tuple[Transform, Refiner | None]:
    """Fits the transform and the refiner to `scenes` without labels, or loads those of a checkpoint of the `target`."""
    band_count = target.statistics.spectra.shape[2]
    with seed_rng(seed):
        transform, refiner = build_transform(plan.recipe, band_count), build_refiner(plan.recipe, band_count)
        is_pretrained = matches_pretrained(plan, target.statistics, target.legend)
        patches = [
            patch
            for scene in ([] if is_pretrained else scenes)
            for patch in scene.statistics.read_sample_patches(transform.sample_size)
        ]
        for name, part in (("transform", transform), ("refiner", refiner)):
            if part is None:
                continue
            part.to(runtime.device)
            if is_pretrained:
                load_matching_weights(plan, part, f"classifier.{name}.")
            else:
                part.fit(patches)
    return transform, refiner
