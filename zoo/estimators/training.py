"""Training a network on feature vectors. No type here has a field for target labels."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from zoo.core.errors import ZooError
from zoo.core.images.interfaces import ImageRefiner
from zoo.core.interfaces import Draw, draw_shuffled_batches
from zoo.core.nn.network import Batch, Network
from zoo.core.recipe import Recipe
from zoo.core.runtime.device import Runtime
from zoo.core.runtime.seeding import seed_rng
from zoo.core.training.loop import BatchStream, run_training_loop
from zoo.core.training.objective import Objective
from zoo.registry.assembly import ModelBuilder

INFERENCE_BATCH_SIZE = 4096


class TrainingData(NamedTuple):
    source: Tensor
    """(M, d), standardised."""
    source_labels: Tensor
    """(M,): class indices. Every class occurs."""
    target: Tensor
    """(N, d), standardised. N may be 0."""


def train_network(recipe: Recipe, data: TrainingData, seed: int, runtime: Runtime) -> Network:
    """Trains a new network on the objective and then, if the recipe has a refiner, on the refined target labels."""
    builder, generator = ModelBuilder(recipe), torch.Generator().manual_seed(seed)
    feature_count, class_count = data.source.shape[1], int(data.source_labels.max()) + 1

    def run_stage(vectors: Tensor, labels: Tensor, unlabelled: Tensor) -> None:
        streams = {"source": [_create_stream(network, vectors, labels, builder.build_sampler()(labels, generator))]}
        if len(unlabelled):
            draws = draw_shuffled_batches(len(unlabelled), recipe.training.batch, generator)
            streams["unlabelled"] = [_create_stream(network, unlabelled, None, draws)]
        objective = builder.build_objective(network.width, dict.fromkeys(("source", "target"), class_count), streams)
        _check_branches(objective, network, vectors)
        run_training_loop(objective, streams, recipe.training, runtime)

    with seed_rng(seed):
        refiner = builder.build_part("refiner", recipe.refiner, ImageRefiner) if recipe.refiner else None
        backbone = builder.build_backbone(feature_count)
        network = builder.build_network(nn.Identity(), backbone, feature_count, feature_count, class_count)
        run_stage(*data)
        if refiner and len(data.target):
            labels = torch.cat([data.source_labels, _refine_target(refiner, network, data)])
            run_stage(torch.cat([data.source, data.target]), labels, data.target[:0])
    return network


@torch.no_grad()
def run_inference(network: Network, vectors: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the head's input (N, width) and the probabilities (N, classes) of `vectors` (N, d)."""
    parameter = next(network.parameters())
    batches = (_create_batch(rows.to(parameter)) for rows in vectors.split(INFERENCE_BATCH_SIZE))
    pairs = ((outputs.features, outputs.logits.softmax(1)) for outputs in map(network.forward, batches))
    features, probabilities = map(torch.cat, zip(*pairs, strict=True))
    return features, probabilities


def _create_batch(vectors: Tensor, labels: Tensor | None = None) -> Batch:
    """Each of `vectors` (B, d) is a feature map with a single position."""
    return Batch(vectors[:, :, None, None], labels)


def _create_stream(network: Network, vectors: Tensor, labels: Tensor | None, draws: Iterator[Draw]) -> BatchStream:
    batches = (_create_batch(vectors[indices], None if labels is None else labels[indices]) for indices, _ in draws)
    return BatchStream(network, batches)


@torch.no_grad()
def _check_branches(objective: Objective, network: Network, vectors: Tensor) -> None:
    branches = network.eval().forward(_create_batch(vectors[:1].to(next(network.parameters())))).branches
    for part in objective.parts:
        if missing := [name for name in getattr(part, "needs_branches", ()) if name not in branches]:
            raise ZooError(
                f"The alignment reads the branch {missing[0]!r}, which this network lacks. Set `head` to one that "
                "has it, such as 'two-head', or choose another alignment."
            )


def _refine_target(refiner: ImageRefiner, network: Network, data: TrainingData) -> Tensor:
    """Returns the refiner's class indices (N,).

    It receives the learned features, because its linear model underfits a table with few columns.
    """
    target_features, probabilities = run_inference(network, data.target)
    source_features, _ = run_inference(network, data.source)
    source_labels = data.source_labels.to(probabilities.device)
    refiner.to(probabilities.device)
    return refiner.forward(probabilities, target_features, source_features, source_labels, False).argmax(1).cpu()
