"""Kernel ridge regression on pixel features, with calibrated probabilities and a measure of familiarity."""

from typing import Annotated

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat
from scipy.special import expit, softmax
from torch import Tensor
from torch.nn.functional import linear, pad

from zoo.core.config import Proportion
from zoo.core.pixels.interfaces import ClassifierOutput, ClassifierSample, FeatureClassifier
from zoo.plugins.spatial.ridge import (
    SAMPLES_PER_CLASS,
    KernelRidge,
    average_neighbours,
    compute_distances,
    compute_median_distance,
)
from zoo.plugins.spatial.self_training import self_train

LOGIT_SCALE = 6.5
PRIOR_ITERATIONS, MIN_PRIOR = 20, 0.02
FAMILIARITY_LOGIT, FAMILIARITY_SLOPE = 5, 6
OTHER_SCENE_DISTANCE_FACTOR = 2
"""A pixel is about this many times as far from the labels of another scene as from labels of its own."""
TEMPERATURE_FACTORS = np.geomspace(0.3, 4, 25)
CALIBRATION_STRENGTH, CALIBRATION_GROUPS = 0.7, 20
"""The exponent of the validated temperature factor approaches the first, and is half of it at the second's groups."""


class KernelClassifier(FeatureClassifier):
    """Kernel ridge regression with k(a, b) = exp(−‖a − b‖ / m), for the median distance m between training samples.

    Each training sample is replaced by the mean of its `neighbours` nearest pixels of the scene, which reduces noise
    and keeps single pixels out of the checkpoint. The logits are shifted by `scene_prior` times the logarithm of the
    class shares that expectation maximisation finds in the scene (Saerens et al. 2002), and by `label_prior` times
    that of the training labels' shares. Leaving out each patch of labels in turn calibrates the probabilities.

    Familiarity is σ(5 − 6 log(d / d₀)), where d is the distance to the nearest sample, and d₀ its mean for a left-out
    sample. This is the dissimilarity index of Meyer and Pebesma (2021), mapped to [0, 1].

    The labels of the scene and those of its sources have equal weight. If the scene has none, d₀ is doubled, the class
    shares are those of the sources, and one round of self-training adds the scene's own pixels.
    """

    centres: Tensor
    coefficients: Tensor
    centre_count: Tensor
    bias: Tensor
    bandwidth: Tensor
    typical_distance: Tensor

    def __init__(
        self,
        features: int,
        classes: int,
        weight: Proportion = 0.7,
        capacity: Annotated[int, Field(ge=2, le=8192)] = 768,
        ridge: PositiveFloat = 0.1,
        neighbours: Annotated[int, Field(ge=4, le=64)] = 5,
        scene_prior: Proportion = 0.4,
        label_prior: Proportion = 0.75,
    ) -> None:
        super().__init__()
        self.weight, self.capacity, self.ridge, self.neighbours = weight, max(capacity, classes), ridge, neighbours
        self.scene_prior, self.label_prior = scene_prior, label_prior
        self.register_buffer("centres", torch.zeros(self.capacity, features))
        self.register_buffer("coefficients", torch.zeros(classes, self.capacity))
        self.register_buffer("centre_count", torch.tensor(1))
        self.register_buffer("bias", torch.zeros(classes))
        self.register_buffer("bandwidth", torch.tensor(1.0))
        self.register_buffer("typical_distance", torch.tensor(1.0))

    def fit(self, sample: ClassifierSample) -> None:
        class_count, classes = len(self.bias), sample.classes
        is_source = np.zeros(len(classes), bool) if sample.is_source is None else sample.is_source
        centres = average_neighbours(sample.features, sample.scene_features, self.neighbours)
        if sample.source_features is not None:
            centres[is_source] = average_neighbours(sample.features[is_source], sample.source_features, self.neighbours)
        strata = classes + class_count * is_source
        weights = SAMPLES_PER_CLASS / np.bincount(strata)[strata]
        bandwidth = compute_median_distance(compute_distances(sample.features, sample.features))
        model = KernelRidge(centres, classes, class_count, weights, self.ridge, bandwidth, sample.groups)

        # Without labels of the scene, estimates of its class shares are less accurate than the sources' shares.
        has_scene_labels = sample.source_features is None or not is_source.all()
        prior_features = sample.scene_features if has_scene_labels else sample.source_features
        assert prior_features is not None
        is_present = sample.class_counts > 0
        bias = np.where(is_present, 0, -1e4)
        scene_shares = _estimate_class_shares(softmax(LOGIT_SCALE * model.predict(prior_features) + bias, axis=1))
        log_counts = np.log(np.maximum(sample.class_counts, 1))
        # The limit keeps one large polygon of an easy class from dominating the map.
        bias += self.label_prior * np.clip(log_counts - log_counts[is_present].mean(), -1, 1)
        bias += self.scene_prior * np.log(scene_shares)

        distances = compute_distances(sample.features, centres)
        left_out_distances = np.where(sample.groups[:, None] == sample.groups, distances.max(), distances).min(1)
        typical_distance = max(float(np.average(left_out_distances, weights=weights)), 1e-6)
        factor = _calibrate_temperature(
            LOGIT_SCALE * model.left_out + bias,
            expit(FAMILIARITY_LOGIT - FAMILIARITY_SLOPE * np.log(left_out_distances / typical_distance + 1e-6)),
            sample,
            weights * np.sqrt(scene_shares)[classes],
        )
        coefficients = model.coefficients
        if not has_scene_labels:
            typical_distance *= OTHER_SCENE_DISTANCE_FACTOR
            candidates = average_neighbours(sample.scene_features[::2], sample.scene_features[1::2], self.neighbours)
            centres, coefficients = self_train(model, candidates, bias / LOGIT_SCALE, self.capacity)
        self.centre_count.fill_(len(centres))
        self.centres[: len(centres)] = torch.from_numpy(centres)
        self.coefficients[:, : len(centres)] = torch.from_numpy(factor * LOGIT_SCALE * coefficients.T)
        self.bias.copy_(torch.from_numpy(factor * bias))
        self.bandwidth.fill_(bandwidth)
        self.typical_distance.fill_(typical_distance)

    def forward(self, features: Tensor) -> ClassifierOutput:
        count = int(self.centre_count)
        centres = self.centres[:count]
        # ‖x − c‖² = [x, ‖x‖²] · [−2c, 1] + ‖c‖², in one product.
        inputs, weights = torch.column_stack([features, features.square().sum(1)]), pad(-2 * centres, (0, 1), value=1)
        distances = linear(inputs, weights, centres.square().sum(1)).clamp_min_(0).sqrt_()
        relative_distance = distances.amin(1) / self.typical_distance
        familiarity = torch.sigmoid(FAMILIARITY_LOGIT - FAMILIARITY_SLOPE * (relative_distance + 1e-6).log())
        logits = linear(distances.mul_(-1 / self.bandwidth).exp_(), self.coefficients[:, :count], self.bias)
        return ClassifierOutput(logits.softmax(1), familiarity)


def _estimate_class_shares(probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
    """Returns the class shares (classes,) of samples whose `probabilities` (N, classes) assume equal shares."""
    class_count = probabilities.shape[1]
    shares = np.full(class_count, 1 / class_count)
    for _ in range(PRIOR_ITERATIONS):
        posterior = probabilities * shares
        shares = ((posterior / posterior.sum(1, keepdims=True)).mean(0) + MIN_PRIOR / class_count) / (1 + MIN_PRIOR)
    return shares


def _calibrate_temperature(
    logits: NDArray[np.float64],
    familiarity: NDArray[np.float64],
    sample: ClassifierSample,
    weights: NDArray[np.float64],
) -> float:
    """Returns the factor on the left-out `logits` at which mean confidence equals accuracy, shrunk towards 1."""
    group_classes = sample.classes[np.unique(sample.groups, return_index=True)[1]]
    # A class with one patch cannot be predicted when that patch is left out.
    group_counts = np.bincount(group_classes)
    weights = weights * (group_counts[sample.classes] > 1)
    if not weights.any():
        return 1
    accuracy = np.average(logits.argmax(1) == sample.classes, weights=weights)
    confidences = [
        np.average(softmax(factor * logits, axis=1).max(1) * familiarity, weights=weights)
        for factor in TEMPERATURE_FACTORS
    ]
    group_count = group_counts[group_counts > 1].sum()
    exponent = CALIBRATION_STRENGTH * group_count / (group_count + CALIBRATION_GROUPS)
    return float(np.exp(exponent * np.interp(accuracy, confidences, np.log(TEMPERATURE_FACTORS))))
