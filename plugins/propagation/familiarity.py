"""Estimating, without labels, whether each target image belongs to a class of the source."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from zoo.core.images.interfaces import UNLABELLED
from zoo.plugins.propagation.graph import NeighbourGraph
from zoo.plugins.propagation.matching import DomainMatching

CLUSTERING_COUNT, KMEANS_STEPS = 16, 8
COVERAGE_OFFSET = 2
"""n source images of a class are taken to cover the fraction n / (n + this) of its variants."""
AXES_PER_CLASS = 8
"""The clusterings read this many principal axes per class."""


def estimate_familiarity(
    matching: DomainMatching, clusterings: list[Tensor], labels: Tensor, train_labels: Tensor
) -> Tensor:
    """Returns (N,), which is negative for a target image that probably belongs to no source class.

    It is the density of matches around the image, less a threshold. The density is averaged over the graph, and over
    the image's clusters. A frequent class has a low density, so the value relative to the highest among the images
    with the same predicted class in `labels` (N,) is used where that is larger.

    The threshold is the square of the fraction of the matches that join equal classes. That fraction falls if classes
    are rare or absent in the target, where a low density is weak evidence. So it is with few source images.
    """
    density, class_count = matching.density, matching.density.shape[1]
    total = density.sum(1, keepdim=True)
    # The second average merges the clusters that the clusterings often join.
    by_cluster = _average_within_clusters(_average_within_clusters(total, clusterings), clusterings)
    by_graph = matching.smooth_density(matching.smooth_density(total))
    supports = [_raise_to_class_maximum(values[:, 0], labels, class_count) for values in (by_cluster, by_graph)]
    support = torch.stack(supports).mean(0)
    is_labelled = (train_labels != UNLABELLED).to(total)
    if is_labelled.any():  # A training label confirms that its cluster is known.
        confirmed = torch.stack([(is_labelled @ clusters > 0).to(total) @ clusters.T for clusters in clusterings])
        support = support.maximum(confirmed.mean(0))
    agreement = density.gather(1, labels[:, None]).mean()
    coverage = len(matching.source) / (len(matching.source) + COVERAGE_OFFSET * class_count)
    return support - coverage * agreement.square()


def compute_purity(clusterings: list[Tensor], labels: Tensor) -> Tensor:
    """Returns the fraction of `labels` (N,) that are the majority of their cluster, averaged over `clusterings`."""
    encoded = one_hot(labels).to(clusterings[0])
    return torch.stack([(clusters.T @ encoded).amax(1).sum() for clusters in clusterings]).mean() / len(labels)


def _raise_to_class_maximum(values: Tensor, labels: Tensor, class_count: int) -> Tensor:
    """Scales `values` (N,) so that the maximum in each class is at least 1."""
    maxima = values.new_zeros(class_count).scatter_reduce(0, labels, values, "amax")
    return values / maxima.clamp(1e-6, 1)[labels]


def _average_within_clusters(values: Tensor, clusterings: list[Tensor]) -> Tensor:
    """Returns (N, k): the mean of `values` over each image's cluster, averaged over `clusterings`."""
    return torch.stack([clusters @ (normalize(clusters.T, p=1) @ values) for clusters in clusterings]).mean(0)


def create_clusterings(features: Tensor, class_count: int, neighbour_count: int) -> list[Tensor]:
    """Returns one-hot memberships (N, K), for K from `class_count` + 1 to twice `class_count`."""
    centred = features - features.mean(0)
    axes = torch.linalg.eigh((centred.T @ centred).cpu()).eigenvectors[:, -AXES_PER_CLASS * class_count :]
    reduced = normalize(centred @ axes.to(centred))
    points = normalize(NeighbourGraph(reduced, neighbour_count).smooth_values(reduced, 0.8, step_count=10))
    generator = torch.Generator().manual_seed(0)
    extra_counts = torch.linspace(1, class_count, CLUSTERING_COUNT).round().int().tolist()
    return [_run_kmeans(points, class_count + extra_count, generator) for extra_count in extra_counts]


def _run_kmeans(points: Tensor, cluster_count: int, generator: torch.Generator) -> Tensor:
    """Spherical k-means on the unit vectors `points` (N, d). Its initial centroids are drawn far from each other."""
    distances, centroids = points.new_full((len(points),), 2), points.new_empty(cluster_count, points.shape[1])
    for index in range(cluster_count):
        centroids[index] = points[int(torch.multinomial(distances.square().cpu() + 1e-9, 1, generator=generator))]
        distances = distances.minimum(1 - points @ centroids[index])
    for _ in range(KMEANS_STEPS):
        clusters = one_hot((points @ centroids.T).argmax(1), cluster_count).to(points)
        centroids = normalize(clusters.T @ points)
    return clusters
