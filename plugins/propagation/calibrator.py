"""A confidence for adapted image models, which is low for an image of no source class."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from zoo.core.images.interfaces import Calibrator, DomainSample
from zoo.plugins.propagation.familiarity import compute_purity, create_clusterings, estimate_familiarity
from zoo.plugins.propagation.graph import limit_neighbour_count
from zoo.plugins.propagation.matched_refiner import build_labelled_equations
from zoo.plugins.propagation.matching import WHITENING_RANK, DomainMatching, apply_whitening, compute_class_means
from zoo.plugins.propagation.refiner import INITIAL_RIDGE_PENALTY, MAX_TARGET_WEIGHT, UNKNOWN_PRIOR_WEIGHTS
from zoo.plugins.propagation.ridge import NormalEquations, create_design_matrix, predict_probabilities

NEIGHBOUR_COUNT = 10
FAMILIARITY_PENALTY = 0.1
ADAPTED_PENALTY = 1
LOGISTIC_SLOPES = ((0.3, 0.5, 0, 0), (0, 0, 12, 0), (0, 0, 0, 14))
"""A row for each factor of the confidence, and a column for each field of `Evidence`, with probabilities as logits."""
LOGISTIC_INTERCEPTS = (1.3, 0.7, -6.0)
MIN_PURITY = 0.85
"""Adaptation assumes that classes form clusters. Below this purity of the clusters, all confidences are reduced."""
MIN_CLASS_SIZE = 5
"""A class with fewer target images has no target mean, which would be unreliable and would reveal their features."""


class Evidence(NamedTuple):
    """What the confidence in each of B predictions derives from. Each field is (B,)."""

    source: Tensor
    """The predicted class's probability under a regression on the labelled images."""
    adapted: Tensor
    """The same under a regression that also has the target's predicted classes."""
    familiarity: Tensor
    """A regression's approximation of `estimate_familiarity`."""
    typicality: Tensor
    """The cosine similarity to the predicted class's mean in either domain, relative to that of its images."""


class OpenSetCalibrator(Calibrator):
    """P(correct | known class) · P(known class), each from logistic functions of scale-free evidence.

    The first factor reads two linear classifiers, fitted without and with the target. The second reads a regression
    on the target's familiarity, which detects an unknown class of the fitted target, and the similarity to the class's
    mean, which detects one that appears later. The state has only regression coefficients, axes and class means.
    """

    whitening: Tensor
    source_coefficients: Tensor
    adapted_coefficients: Tensor
    familiarity_coefficients: Tensor
    class_axes: Tensor
    """(2, classes, features): each domain's class means, scaled so that the images of a class project to about 1."""
    ceiling: Tensor
    """The highest confidence, a scalar."""
    slopes: Tensor
    intercepts: Tensor
    """Stored with `slopes`, so that a checkpoint keeps its confidence if the constants change."""

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("whitening", torch.zeros(features, min(features, WHITENING_RANK)))
        self.register_buffer("source_coefficients", torch.zeros(features + 1, classes))
        self.register_buffer("adapted_coefficients", torch.zeros(features + 1, classes))
        self.register_buffer("familiarity_coefficients", torch.zeros(features + 1))
        self.register_buffer("class_axes", torch.zeros(2, classes, features))
        self.register_buffer("ceiling", torch.ones(()))
        self.register_buffer("slopes", torch.tensor(LOGISTIC_SLOPES).T)
        self.register_buffer("intercepts", torch.tensor(LOGISTIC_INTERCEPTS))

    @torch.no_grad()
    def fit(self, sample: DomainSample) -> None:
        (target_count, class_count), labels = sample.probabilities.shape, sample.probabilities.argmax(1)
        matching = DomainMatching.from_sample(sample, NEIGHBOUR_COUNT)
        target = create_design_matrix(matching.target)
        weights = target.new_full((target_count,), min(1, MAX_TARGET_WEIGHT / target_count))
        labelled = build_labelled_equations(sample, matching, UNKNOWN_PRIOR_WEIGHTS.source_weight)
        predicted = NormalEquations.from_labels(target, labels, class_count, weights)
        self.whitening.copy_(matching.whitening)
        self.source_coefficients.copy_(labelled.solve_coefficients(INITIAL_RIDGE_PENALTY))
        self.adapted_coefficients.copy_(labelled.add_equations(predicted).solve_coefficients(ADAPTED_PENALTY))

        neighbour_count = limit_neighbour_count(NEIGHBOUR_COUNT, target_count, class_count)
        clusterings = create_clusterings(matching.target, class_count, neighbour_count)
        self.ceiling.copy_((compute_purity(clusterings, labels) / MIN_PURITY).clamp_max(1).square())
        familiarity = estimate_familiarity(matching, clusterings, labels, sample.train_labels)
        regression = predicted._replace(moments=target.T @ (weights * familiarity))
        self.familiarity_coefficients.copy_(regression.solve_coefficients(FAMILIARITY_PENALTY))
        self.class_axes[0] = _fit_class_axes(matching.source, sample.source_labels, class_count)
        has_enough_images = labels.bincount(minlength=class_count)[:, None] >= MIN_CLASS_SIZE
        self.class_axes[1] = _fit_class_axes(matching.target, labels, class_count) * has_enough_images

    def forward(self, features: Tensor, probabilities: Tensor) -> Tensor:
        source, adapted, familiarity, typicality = self.compute_evidence(features, probabilities)
        logits = torch.stack([source.logit(0.01), adapted.logit(0.01), familiarity, typicality], 1) @ self.slopes
        return self.ceiling * (logits + self.intercepts).sigmoid().prod(1)

    def compute_evidence(self, features: Tensor, probabilities: Tensor) -> Evidence:
        labels = probabilities.argmax(1, keepdim=True)
        design = create_design_matrix(apply_whitening(features, self.whitening))
        source, adapted, typicality = (
            scores.gather(1, labels)[:, 0]
            for scores in (
                predict_probabilities(design, self.source_coefficients),
                predict_probabilities(design, self.adapted_coefficients),
                (design[:, :-1] @ self.class_axes.mT).amax(0),
            )
        )
        return Evidence(source, adapted, design @ self.familiarity_coefficients, typicality)


def _fit_class_axes(features: Tensor, labels: Tensor, class_count: int) -> Tensor:
    """Returns (classes, d): each class's mean direction, divided by the mean cosine between two of its images."""
    means = compute_class_means(normalize(features), labels, class_count)
    counts = labels.bincount(minlength=class_count)[:, None]
    mean_cosines = (counts * means.square().sum(1, keepdim=True) - 1) / (counts - 1).clamp_min(1)
    return means / mean_cosines.clamp_min(0.01)
