"""Label propagation (Zhou et al. 2004), alternating with self-training."""

from collections.abc import Callable
from typing import Annotated, NamedTuple

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import normalize

from zoo.core.images.interfaces import ImageRefiner
from zoo.plugins.propagation.graph import NeighbourGraph, limit_neighbour_count, whiten_features
from zoo.plugins.propagation.ridge import (
    NormalEquations,
    compute_balanced_weights,
    create_design_matrix,
    predict_probabilities,
)


class SelfTrainingWeights(NamedTuple):
    """The sample weights of the ridge regression.

    Unconstrained self-training inflates classes that are rare or absent. A uniform class prior prevents that,
    so with it the target's pseudo-labels can have more weight.
    """

    source_weight: int
    """The total weight of the source samples."""
    confidence_exponent: int
    """A target sample's weight is proportional to its confidence raised to this power."""


UNKNOWN_PRIOR_WEIGHTS = SelfTrainingWeights(source_weight=3000, confidence_exponent=4)
UNIFORM_PRIOR_WEIGHTS = SelfTrainingWeights(source_weight=1000, confidence_exponent=2)
MAX_TARGET_WEIGHT = 1000
"""The total weight of the target samples is their count, up to this limit."""
INITIAL_RIDGE_PENALTY = 3
SELF_TRAINING_RIDGE_PENALTY = 0.3
CLASS_COUNT_SMOOTHING = 10
"""Added to each class's pseudo-label count. It limits the weight of a rare class, whose labels may all be errors."""


class LabelPropagation(ImageRefiner):
    """Propagates probabilities over the target's nearest-neighbour graph S: q ← α S q + (1 − α) p, with α = `spread`.

    The initial p is the mean of the network's probabilities and those of a ridge regression on the source, which is
    unaffected by alignment errors. In each of `rounds`, the regression is refitted with the target's current
    pseudo-labels, and its probabilities are propagated again. Neither step assumes the target's class frequencies.
    """

    def __init__(
        self,
        neighbours: Annotated[int, Field(ge=1, le=100)] = 10,
        spread: Annotated[float, Field(ge=0, lt=1)] = 0.8,
        rounds: Annotated[int, Field(ge=0, le=100)] = 6,
    ) -> None:
        super().__init__()
        self.neighbour_count, self.alpha, self.round_count = neighbours, spread, rounds

    @torch.no_grad()
    def forward(
        self, probabilities: Tensor, target: Tensor, source: Tensor, source_labels: Tensor, uniform: bool
    ) -> Tensor:
        target_count, class_count = probabilities.shape
        neighbour_count = limit_neighbour_count(self.neighbour_count, target_count, class_count)
        graph = NeighbourGraph(whiten_features(target), neighbour_count)
        target, source = map(create_design_matrix, (target, source))
        weights = compute_balanced_weights(source_labels, get_self_training_weights(uniform).source_weight)
        equations = NormalEquations.from_labels(source, source_labels, class_count, weights)
        predicted = predict_probabilities(target, equations.solve_coefficients(INITIAL_RIDGE_PENALTY))

        def propagate(initial: Tensor) -> Tensor:
            return self._propagate_probabilities(graph, initial, uniform)

        return self._run_self_training(
            propagate((probabilities + predicted) / 2), target, equations, propagate, uniform
        )

    def _run_self_training(
        self,
        refined: Tensor,
        target: Tensor,
        source_equations: NormalEquations,
        propagate: Callable[[Tensor], Tensor],
        is_uniform: bool,
    ) -> Tensor:
        """Returns `refined` (N, classes) after all rounds. `target` (N, d + 1) is the design matrix."""
        target_count, class_count = refined.shape
        for _ in range(self.round_count):
            confidence, pseudo_labels = refined.max(1)
            class_sizes = pseudo_labels.bincount()[pseudo_labels]
            weights = confidence ** get_self_training_weights(is_uniform).confidence_exponent
            weights = weights / (class_sizes + CLASS_COUNT_SMOOTHING)
            weights = min(MAX_TARGET_WEIGHT, target_count) * weights / weights.sum()
            equations = source_equations.add_equations(
                NormalEquations.from_labels(target, pseudo_labels, class_count, weights)
            )
            refined = propagate(
                predict_probabilities(target, equations.solve_coefficients(SELF_TRAINING_RIDGE_PENALTY))
            )
        return refined

    def _propagate_probabilities(self, graph: NeighbourGraph, initial: Tensor, is_uniform: bool) -> Tensor:
        """Returns `initial` (N, classes) propagated over `graph`. If `is_uniform`, rescales classes to equal mass."""
        scores = normalize(graph.propagate_values(initial, self.alpha), p=1)
        return normalize(normalize(scores, p=1, dim=0), p=1) if is_uniform else scores


def get_self_training_weights(is_uniform: bool) -> SelfTrainingWeights:
    return UNIFORM_PRIOR_WEIGHTS if is_uniform else UNKNOWN_PRIOR_WEIGHTS
