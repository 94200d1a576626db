"""The nearest-neighbour graph of a dataset, and propagation over it."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize, pad

PROPAGATION_STEPS = 30
CHUNK_SIZE = 1024
"""The number of rows of the similarity matrix that are computed at a time."""
NON_MUTUAL_EDGE_WEIGHT = 0.25
"""Scales the edges between samples that are not mutual neighbours. Such edges connect different classes more often."""
WHITENING_EXPONENT = 0.15
"""0 would apply no whitening, and 0.5 would give every principal axis the same variance."""


class NeighbourGraph:
    """The normalised adjacency matrix D^−½ W D^−½, stored in O(N) memory.

    W connects each row of `features` (N, d) to its `neighbour_count` nearest rows, weighted by cosine similarity cubed.
    """

    def __init__(self, features: Tensor, neighbour_count: int) -> None:
        features, node_count = normalize(features), len(features)
        nodes = torch.arange(node_count, device=features.device)
        nearest_chunks = [
            (features[rows] @ features.T).scatter_(1, rows[:, None], -1).topk(neighbour_count)
            for rows in nodes.split(CHUNK_SIZE)
        ]
        origins = nodes.repeat_interleave(neighbour_count)
        neighbours = torch.cat([chunk.indices for chunk in nearest_chunks]).flatten()
        weights = torch.cat([chunk.values for chunk in nearest_chunks]).clamp_min(0).pow(3).flatten()
        is_mutual = torch.isin(origins * node_count + neighbours, neighbours * node_count + origins)
        weights = weights.where(is_mutual, NON_MUTUAL_EDGE_WEIGHT * weights).repeat(2)
        rows, order = torch.cat([origins, neighbours]).sort(stable=True)
        self._columns, self._weights = torch.cat([neighbours, origins])[order], weights[order]
        self._row_offsets = torch.searchsorted(rows, nodes)
        scale = self.multiply_matrix(torch.ones_like(features[:, :1]))[:, 0].clamp_min(1e-9).rsqrt()
        self._weights = self._weights * scale[rows] * scale[self._columns]

    def multiply_matrix(self, matrix: Tensor) -> Tensor:
        """Returns the adjacency matrix times `matrix` (N, k)."""
        # `embedding_bag` is a sparse matrix product that is deterministic on every device.
        return embedding_bag(self._columns, matrix, self._row_offsets, mode="sum", per_sample_weights=self._weights)

    def propagate_values(self, initial: Tensor, alpha: float, step_count: int = PROPAGATION_STEPS) -> Tensor:
        """Iterates q ← α S q + (1 − α) `initial` (N, k), for the adjacency matrix S."""
        values = initial
        for _ in range(step_count):
            values = torch.lerp(initial, self.multiply_matrix(values), alpha)
        return values

    def smooth_values(self, initial: Tensor, alpha: float, step_count: int = PROPAGATION_STEPS) -> Tensor:
        """As `propagate_values`, but each row is a weighted mean of rows of `initial`, whatever its degree."""
        values = self.propagate_values(pad(initial, (0, 1), value=1), alpha, step_count)
        return values[:, :-1] / values[:, -1:]


def limit_neighbour_count(neighbour_count: int, image_count: int, class_count: int) -> int:
    """In a small dataset, most of the requested neighbours would belong to other classes."""
    return min(neighbour_count, image_count // (4 * class_count))


def whiten_features(features: Tensor) -> Tensor:
    """Returns `features` (N, d) centred, with each principal axis scaled by variance^−`WHITENING_EXPONENT`."""
    centred = features - features.mean(0)
    variances, axes = torch.linalg.eigh((centred.T @ centred).cpu())  # MPS does not implement `eigh`.
    min_variance = 1e-6 * variances.max() + 1e-12
    whitened: Tensor = centred @ (axes * variances.clamp_min(min_variance) ** -WHITENING_EXPONENT).to(centred)
    return whitened
