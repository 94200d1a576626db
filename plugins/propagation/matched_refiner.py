"""Label propagation that also uses the matches from the source to the target, and the target's training labels."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import normalize

from zoo.core.config import Proportion
from zoo.core.images.interfaces import UNLABELLED, DomainSample
from zoo.plugins.propagation.matching import DomainMatching, apply_train_labels
from zoo.plugins.propagation.refiner import INITIAL_RIDGE_PENALTY, LabelPropagation, get_self_training_weights
from zoo.plugins.propagation.ridge import (
    NormalEquations,
    compute_balanced_weights,
    create_design_matrix,
    predict_probabilities,
)

DENSITY_OFFSET = 0.05
TRAIN_LABEL_WEIGHT = 10
"""The weight of a labelled target image in the regression, where a pseudo-labelled one has about 1."""


class MatchedPropagation(LabelPropagation):
    """`label-propagation`, with these changes:

    - The regression reads features that are whitened by their variation within classes.
    - The network has the weight `network` in the initial probabilities, and the source's regression has the rest.
    - They are multiplied by the square root of each class's density of matches from the source. A cluster therefore
      takes the class whose source images are nearest to it, even if a larger cluster has a similar class.
    - Target images with a training label keep it in each propagation, and have a high weight in the regression.
    """

    def __init__(
        self,
        neighbours: Annotated[int, Field(ge=1, le=100)] = 10,
        spread: Annotated[float, Field(ge=0, lt=1)] = 0.8,
        rounds: Annotated[int, Field(ge=0, le=100)] = 6,
        network: Proportion = 0.25,
    ) -> None:
        super().__init__(neighbours, spread, rounds)
        self.network_weight = network

    def forward(
        self, probabilities: Tensor, target: Tensor, source: Tensor, source_labels: Tensor, uniform: bool
    ) -> Tensor:
        train_labels = source_labels.new_full((len(target),), UNLABELLED)
        return self.refine_sample(DomainSample(source, source_labels, target, train_labels, probabilities), uniform)

    @torch.no_grad()
    def refine_sample(self, sample: DomainSample, uniform: bool) -> Tensor:
        matching = DomainMatching.from_sample(sample, self.neighbour_count)
        equations = build_labelled_equations(sample, matching, get_self_training_weights(uniform).source_weight)
        target = create_design_matrix(matching.target)

        def propagate(initial: Tensor) -> Tensor:
            initial = apply_train_labels(initial, sample.train_labels)
            refined = self._propagate_probabilities(matching.graph, initial, uniform)
            return apply_train_labels(refined, sample.train_labels)

        predicted = predict_probabilities(target, equations.solve_coefficients(INITIAL_RIDGE_PENALTY))
        refined = propagate(predicted.lerp(sample.probabilities, self.network_weight))
        refined = normalize(refined * (matching.smooth_density(matching.density) + DENSITY_OFFSET).sqrt(), p=1)
        return self._run_self_training(refined, target, equations, propagate, uniform)


def build_labelled_equations(sample: DomainSample, matching: DomainMatching, source_weight: float) -> NormalEquations:
    """Returns the regression on the whitened source, whose classes share `source_weight`, and the training labels."""
    is_labelled = sample.train_labels != UNLABELLED
    train_labels = sample.train_labels[is_labelled]
    weights = compute_balanced_weights(sample.source_labels, source_weight)
    return NormalEquations.from_labels(
        create_design_matrix(torch.cat([matching.source, matching.target[is_labelled]])),
        torch.cat([sample.source_labels, train_labels]),
        sample.probabilities.shape[1],
        torch.cat([weights, weights.new_full(train_labels.shape, TRAIN_LABEL_WEIGHT)]),
    )
