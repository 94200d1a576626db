"""Training a pixel classifier."""

import hashlib
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from zoo.core.errors import ZooError
from zoo.core.raster.tiling import LazyLayer
from zoo.core.runtime.device import Runtime
from zoo.core.runtime.seeding import seed_rng
from zoo.core.training.loop import run_training_loop
from zoo.core.training.objective import STREAMS_BY_DOMAIN
from zoo.core.training.state import LossHistory
from zoo.pixels.features import SceneFeatures
from zoo.pixels.initialisation import PixelPlan, initialise_classifier
from zoo.pixels.joined import JoinedLayer
from zoo.pixels.module import PixelClassifier, build_transform
from zoo.pixels.objective import build_objective
from zoo.pixels.streams import LabelledDomain, create_streams
from zoo.pixels.training_data import SharedScene, TrainingData, TrainingScene
from zoo.pixels.tuning import fit_feature_classifier, fit_head, tune_refiner, tune_transform
from zoo.registry.assembly import ModelBuilder


@dataclass(frozen=True, eq=False)
class FitResult:
    classifier: PixelClassifier
    history: LossHistory


def train_classifier(plan: PixelPlan, data: TrainingData, seed: int, runtime: Runtime) -> FitResult:
    """Trains a new classifier on `runtime.device`. `data` is not modified, so several trainings can share it."""
    recipe, target, features = plan.recipe, data.target, data.target_features
    shared = [source.scene for source in data.shared_sources]
    signature = plan.register_training(seed, [_identify_scene(scene) for scene in (target, *shared, *data.sources)])
    reads_source = any("source" in STREAMS_BY_DOMAIN[term.on] for term in recipe.objective.values())
    sources = data.sources if reads_source else ()
    with seed_rng(seed):
        classifier = initialise_classifier(plan, target.statistics, target.legend)
        fitted_parts = deepcopy((data.corrector, features.transform, features.refiner))
        classifier.corrector, classifier.transform, refiner = fitted_parts
        classifier.refiner = refiner if recipe.refiner else None
        classifier.to(runtime.device)
        source_domains = [_prepare_source(classifier, source) for source in sources]
        source_legends = [source.legend for source in (*sources, *shared)]
        objective = build_objective(recipe, classifier.network.width, target.legend, source_legends)
        scenes = [SharedScene(target, features), *data.shared_sources]
        domain = _join_scenes(classifier, scenes)
        if shared:
            source_domains.append(
                replace(domain, pixels=domain.pixels[domain.pixels.rows >= features.spectra.shape[0]])
            )
        streams = create_streams(recipe, domain, target.statistics, source_domains, seed)
        history = (
            run_training_loop(objective, streams, recipe.training, runtime, signature=signature)
            if objective.terms
            else {}
        )
        fit_head(classifier, domain, runtime)
        fit_feature_classifier(classifier, scenes, domain)
        tune_refiner(classifier, scenes)
    return FitResult(classifier, history)


def _join_scenes(classifier: PixelClassifier, scenes: Sequence[SharedScene]) -> LabelledDomain:
    """Tunes the transform, and returns the labels of the target and its shared sources as one domain."""
    layers = [scene.features.unweighted for scene in scenes]
    for scene_layer in layers:
        scene_layer.compute_across_ranks("Computing features")
    layer: LazyLayer | JoinedLayer = layers[0]
    pixels = scenes[0].pixels
    if len(scenes) > 1:
        layer = JoinedLayer(layers, classifier.recipe.window)
        pixels = layer.join_pixels([scene.pixels for scene in scenes])
    return LabelledDomain(tune_transform(classifier.transform, layer, pixels), pixels, classifier.network)


def _prepare_source(classifier: PixelClassifier, source: TrainingScene) -> LabelledDomain:
    """A source has its own transform, mapping and head, which are discarded after training."""
    recipe, spectra = classifier.recipe, source.statistics.spectra
    transform = build_transform(recipe, spectra.shape[2])
    if recipe.mapping is None and transform.width != classifier.transform.width:
        raise ZooError(f"{spectra.cube.name} has other bands than the target. Set mapping=mapping to join them.")
    transform.fit(source.statistics.read_sample_patches(transform.sample_size))
    builder = ModelBuilder(recipe)
    head = builder.build_head(classifier.network.width, len(source.legend))
    network = classifier.network.share_trunk(builder.build_mapping(transform.width)[0], head)
    features = tune_transform(transform, SceneFeatures(spectra, transform, None).unweighted, source.pixels)
    return LabelledDomain(features, source.pixels, network)


def _identify_scene(scene: TrainingScene) -> list[object]:
    labels = scene.labels
    digest = hashlib.sha256(np.stack([labels.rows, labels.cols, labels.ids]).tobytes()).hexdigest()
    return [scene.statistics.fingerprint, scene.statistics.spectra.bands.dropped, digest]
