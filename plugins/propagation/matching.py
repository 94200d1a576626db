"""Matching the source's images to the target's, in a metric that suppresses variation within classes.

Every target image has a nearest source class, even if it belongs to none. The reverse query is more informative: a
target class that the source lacks is near few source images, because those have closer matches in their own class.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from zoo.core.images.interfaces import UNLABELLED, DomainSample
from zoo.plugins.propagation.graph import NeighbourGraph, limit_neighbour_count, whiten_features

WHITENING_RANK = 128
WHITENING_RIDGE = 0.05
"""Added to each eigenvalue, as a fraction of the eigenvalues' mean weighted by themselves."""
MATCHED_FRACTION = 0.25
"""Each source image matches this fraction of the images of an average target class."""
MAX_IMAGES_PER_CLASS = 256
DENSITY_SPREAD, DENSITY_STEPS = 0.95, 60


@dataclass(frozen=True, eq=False)
class DomainMatching:
    graph: NeighbourGraph
    """The target's."""
    whitening: Tensor
    """(d, min(d, `WHITENING_RANK`)), for `apply_whitening`."""
    source: Tensor
    """(M, d), whitened."""
    target: Tensor
    """(N, d), whitened."""
    density: Tensor
    """(N, classes): the matches that each target image receives from each source class. Its row sums average 1."""

    @classmethod
    def from_sample(cls, sample: DomainSample, neighbour_count: int) -> Self:
        target_count, class_count = sample.probabilities.shape
        neighbour_count = limit_neighbour_count(neighbour_count, target_count, class_count)
        graph = NeighbourGraph(whiten_features(sample.target), neighbour_count)
        class_means = compute_class_means(sample.source, sample.source_labels, class_count)
        whitening = _fit_whitening(
            sample.source - class_means[sample.source_labels],
            sample.target - graph.smooth_values(sample.target, 0.8, step_count=4),
        )
        source, target = (apply_whitening(features, whitening) for features in (sample.source, sample.target))
        density = torch.stack(
            [
                _count_matches(source[sample.source_labels == index], target, class_count)
                for index in range(class_count)
            ],
            1,
        )
        return cls(graph, whitening, source, target, density)

    def smooth_density(self, density: Tensor) -> Tensor:
        """Averages `density` (N, k) over a wide neighbourhood in the graph."""
        return self.graph.smooth_values(density, DENSITY_SPREAD, DENSITY_STEPS)


def apply_whitening(features: Tensor, whitening: Tensor) -> Tensor:
    """Returns x − A Aᵀ x for each row x of `features` (N, d), with A = `whitening` (d, rank)."""
    return features - features @ whitening @ whitening.T


def compute_class_means(features: Tensor, labels: Tensor, class_count: int) -> Tensor:
    """Returns (classes, d), which is 0 for a class without samples."""
    return normalize(one_hot(labels, class_count).T.to(features), p=1) @ features


def apply_train_labels(probabilities: Tensor, train_labels: Tensor) -> Tensor:
    """Returns `probabilities` (N, classes), with a one-hot row for each image that has one of `train_labels` (N,)."""
    known = one_hot(train_labels.clamp_min(0), probabilities.shape[1]).to(probabilities)
    return probabilities.where(train_labels[:, None] == UNLABELLED, known)


def _fit_whitening(*residuals: Tensor) -> Tensor:
    """Returns the factor that scales each main axis of the pooled `residuals` by √(λ / (eigenvalue + λ))."""
    stacked = torch.cat([rows / rows.norm().clamp_min(1e-3) for rows in residuals])
    eigenvalues, axes = torch.linalg.eigh((stacked.T @ stacked).cpu())  # MPS does not implement `eigh`.
    eigenvalues = eigenvalues.clamp_min(1e-12)
    ridge = WHITENING_RIDGE * eigenvalues.square().sum() / eigenvalues.sum()
    whitening: Tensor = axes * (1 - (ridge / (eigenvalues + ridge)).sqrt()).sqrt()
    return whitening[:, -WHITENING_RANK:].to(stacked)


def _count_matches(class_features: Tensor, target: Tensor, class_count: int) -> Tensor:
    """Returns (N,), which sums to N / `class_count`: how often each row of `target` is among a class's nearest."""
    match_count, target = max(1, int(MATCHED_FRACTION * len(target) / class_count)), normalize(target)
    # The source is in the order of its content hashes, so its first images are a random sample.
    nearest = (class_features[:MAX_IMAGES_PER_CLASS] @ target.T).topk(match_count).indices.flatten()
    return nearest.bincount(minlength=len(target)) * (len(target) / class_count / len(nearest))
