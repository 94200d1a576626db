"""Training an image classifier. No type here has a field for held-out labels."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from zoo.core.images.interfaces import UNLABELLED, DomainSample, ImageRefiner
from zoo.core.interfaces import Draw, draw_shuffled_batches
from zoo.core.recipe import ImageRecipe
from zoo.core.runtime.device import Runtime
from zoo.core.runtime.seeding import seed_rng
from zoo.core.training.loop import BatchStream, run_training_loop
from zoo.core.training.objective import Objective
from zoo.core.training.state import LossHistory
from zoo.images.batches import create_stream
from zoo.images.encoder import EncodedImages
from zoo.images.feature_weights import weight_features
from zoo.images.inference import run_inference
from zoo.images.initialisation import ClassifierInitialiser
from zoo.images.module import ImageClassifier
from zoo.registry.assembly import ModelBuilder

TRAIN_LABEL_WEIGHT = 0.25
"""The labelled target images are repeated until they are this fraction of the source's size."""


@dataclass(frozen=True, eq=False)
class TrainingData:
    source: EncodedImages
    """All labelled images."""
    source_labels: Tensor
    """(N,): class indices."""
    target: EncodedImages | None
    """None for a source-only training."""
    train_label_count: int = 0
    """The number of images at the end of `source` that are target images with a training label."""


@dataclass(frozen=True, eq=False)
class FitResult:
    classifier: ImageClassifier
    history: LossHistory
    unrefined_probabilities: Tensor | None = None
    """(N, classes): the target's probabilities before the network learned the refiner's labels."""


def train_classifier(initialiser: ClassifierInitialiser, data: TrainingData, seed: int, runtime: Runtime) -> FitResult:
    """Trains a new classifier on the objective and then, if the recipe has a refiner, on the refined target labels.

    The calibrator is fitted last, and changes no label.
    """
    recipe, class_count = initialiser.plan.recipe, len(initialiser.legend)
    source, target, generator = data.source, data.target, torch.Generator().manual_seed(seed)
    source_order = source.argsort_by_digest()
    data_key: list[object] = [
        _hash_images(source),
        data.source_labels[source_order].tolist(),
        _hash_images(target) if target else None,
    ]
    data_key += [data.train_label_count] if data.train_label_count else []
    signature = initialiser.plan.register_training(seed, data_key, initialiser.backbone_revision)
    with seed_rng(seed):
        classifier = initialiser.create_classifier().to(runtime.device)
        if not initialiser.matches_pretrained:
            classifier.fit_statistics(source.vectors[source_order])
            weight_features(
                classifier, initialiser.encoder, source.vectors[source_order], data.source_labels[source_order]
            )

        def create_target_streams(images: EncodedImages, pseudo_labels: Tensor | None) -> list[BatchStream]:
            draws = draw_shuffled_batches(len(images), recipe.training.batch, generator)
            return [create_stream(classifier, images, pseudo_labels, draws, generator)]

        source_draws = _draw_labelled_batches(recipe, data, generator)
        streams = {"source": [create_stream(classifier, source, data.source_labels, source_draws, generator)]}
        unlabelled = {"unlabelled": create_target_streams(target, None)} if target else {}
        objective = build_objective(recipe, classifier.network.width, class_count, has_target=bool(target))
        history = run_training_loop(objective, streams | unlabelled, recipe.training, runtime, signature=signature)
        unrefined = None
        if target and (refiner := build_refiner(recipe)):
            unrefined, pseudo_labels = _refine_target(refiner, classifier, data, runtime)
            streams["target"] = create_target_streams(target, pseudo_labels)
            distillation = _create_distillation_recipe(recipe)
            objective = build_objective(distillation, classifier.network.width, class_count, has_target=True)
            description = "Learning the refined labels"
            losses = run_training_loop(objective, streams, distillation.training, runtime, description, signature)
            history |= {name: values for name, values in losses.items() if name not in recipe.objective}
        if classifier.calibrator:
            classifier.calibrator.fit(_create_domain_sample(classifier, data, runtime))
    return FitResult(classifier, history, unrefined)


def build_objective(recipe: ImageRecipe, feature_count: int, class_count: int, has_target: bool) -> Objective:
    streams = ["source", "unlabelled", "target"] if has_target else ["source"]
    class_counts = dict.fromkeys(("source", "target"), class_count)
    return ModelBuilder(recipe).build_objective(feature_count, class_counts, streams)


def build_refiner(recipe: ImageRecipe) -> ImageRefiner | None:
    return ModelBuilder(recipe).build_part("refiner", recipe.refiner, ImageRefiner) if recipe.refiner else None


def _refine_target(
    refiner: ImageRefiner, classifier: ImageClassifier, data: TrainingData, runtime: Runtime
) -> tuple[Tensor, Tensor]:
    """Returns the network's probabilities (N, classes) and the refiner's class indices (N,), in the target's order."""
    assert data.target is not None
    sample = _create_domain_sample(classifier, data, runtime)
    refined = refiner.to(runtime.device).refine_sample(sample, classifier.recipe.class_prior == "uniform")
    pseudo_labels = refined.argmax(1).where(sample.train_labels == UNLABELLED, sample.train_labels)
    inverse_order = data.target.argsort_by_digest().argsort()
    return sample.probabilities.cpu()[inverse_order], pseudo_labels.cpu()[inverse_order]


def _create_domain_sample(classifier: ImageClassifier, data: TrainingData, runtime: Runtime) -> DomainSample:
    """Returns both domains in digest order. Without a target, the source takes its role."""
    source, target = data.source, data.target or data.source
    source_order, target_order = source.argsort_by_digest(), target.argsort_by_digest()
    output = run_inference(classifier, target, target_order)
    if classifier.network.backbone:
        source_embeddings = run_inference(classifier, source, source_order).embeddings
    else:
        source_embeddings = classifier.standardise_vectors(source.vectors[source_order])
    start = len(source) - data.train_label_count
    labels_by_digest = dict(zip(source.digests[start:], data.source_labels[start:].tolist(), strict=True))
    train_labels = torch.tensor([labels_by_digest.get(digest, UNLABELLED) for digest in sorted(target.digests)])
    tensors = source_embeddings, data.source_labels[source_order], output.embeddings, train_labels, output.probabilities
    return DomainSample(*(tensor.to(runtime.device) for tensor in tensors))


def _draw_labelled_batches(recipe: ImageRecipe, data: TrainingData, generator: torch.Generator) -> Iterator[Draw]:
    """Returns the sampler's draws, which index `data.source` in digest order."""
    order, source_count = data.source.argsort_by_digest(), len(data.source) - data.train_label_count
    repeat_count = math.ceil(TRAIN_LABEL_WEIGHT * source_count / max(data.train_label_count, 1))
    indices = torch.repeat_interleave(torch.where(order < source_count, 1, repeat_count))
    draws = ModelBuilder(recipe).build_sampler()(data.source_labels[order][indices], generator)
    return (draw._replace(indices=indices[draw.indices]) for draw in draws)


def _create_distillation_recipe(recipe: ImageRecipe) -> ImageRecipe:
    """Keeps the source losses, and adds a copy of each on the target's refined labels."""
    source_terms = {name: term for name, term in recipe.objective.items() if term.on == "source"}
    target_terms = {
        f"{name} on refined labels": term.model_copy(update={"on": "target"}) for name, term in source_terms.items()
    }
    steps = math.ceil(recipe.distillation * recipe.training.steps)
    training = recipe.training.model_copy(update={"steps": steps, "updates": []})
    return recipe.model_copy(update={"objective": source_terms | target_terms, "training": training})


def _hash_images(images: EncodedImages) -> str:
    return hashlib.sha256(b"".join(sorted(images.digests))).hexdigest()
