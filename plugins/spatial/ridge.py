"""Kernel ridge regression, and its closed-form leave-out validation as a measure of class separability."""

from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from zoo.core.nn.kernels import compute_squared_distances
from zoo.core.raster.cube import FloatArray, IntArray

SAMPLES_PER_CLASS = 15
"""Each class has the total weight of this many samples, however many it has."""
KERNEL_GAMMA = 0.35
RIDGE_PENALTY, LAPLACIAN_PENALTY = 0.03, 0.1


@dataclass(eq=False)
class KernelRidge:
    """A regression on the one-hot `classes` of `centres` (N, d), with the kernel exp(−‖a − b‖ / `bandwidth`)."""

    centres: FloatArray
    classes: IntArray
    class_count: int
    weights: NDArray[np.float64]
    ridge: float
    bandwidth: float
    groups: IntArray
    coefficients: NDArray[np.float64] = field(init=False)
    left_out: NDArray[np.float64] = field(init=False)
    """(N, classes): each centre's prediction by a fit without its group."""

    def __post_init__(self) -> None:
        targets = np.eye(self.class_count)[self.classes] - 1 / self.class_count
        kernel = self._compute_kernel(self.centres)
        self.coefficients, self.left_out = fit_ridge(kernel, targets, self.ridge / self.weights, self.groups)

    def predict(self, features: FloatArray) -> NDArray[np.float64]:
        """(M, d) → (M, classes)."""
        return np.asarray(self._compute_kernel(features) @ self.coefficients)

    def _compute_kernel(self, features: FloatArray) -> NDArray[np.float64]:
        return np.asarray(np.exp(-compute_distances(features, self.centres) / self.bandwidth))


def compute_distances(x: FloatArray, y: FloatArray) -> NDArray[np.float64]:
    """Returns the Euclidean distances (N, M) between the rows of `x` (N, d) and `y` (M, d)."""
    other = None if y is x else torch.from_numpy(y).double()
    return np.asarray(compute_squared_distances(torch.from_numpy(x).double(), other).sqrt_())


def compute_median_distance(distances: NDArray[np.float64]) -> float:
    return max(float(np.median(distances)), 1e-6)


def average_neighbours(features: FloatArray, others: FloatArray, count: int) -> FloatArray:
    """Returns the mean of the `count` rows of `features` and `others` that are nearest to each row of `features`."""
    queries, pool = torch.from_numpy(features), torch.from_numpy(np.concatenate([features, others]))
    distances = (compute_squared_distances(chunk.double(), pool.double()) for chunk in queries.split(256))
    nearest = [chunk.topk(min(count, len(pool)), largest=False).indices for chunk in distances]
    return pool[torch.cat(nearest)].mean(1).numpy()


def compute_gaussian_errors(features: FloatArray, classes: IntArray) -> NDArray[np.float64]:
    """Returns each sample's squared error (N,) under a kernel ridge regression fitted to all the other samples.

    `features` (N, d) must have variances of about 1. The kernel is exp(−γ ‖a − b‖² / d), and the targets Y are the
    one-hot `classes`.
    """
    kernel = np.exp(-KERNEL_GAMMA * cdist(features, features, "sqeuclidean") / features.shape[1])
    return _compute_squared_errors(kernel, classes, RIDGE_PENALTY)


def compute_laplacian_errors(features: FloatArray, classes: IntArray) -> NDArray[np.float64]:
    """As `compute_gaussian_errors`, with the kernel exp(−‖a − b‖ / m) for the median distance m."""
    distances = compute_distances(features, features)
    return _compute_squared_errors(np.exp(-distances / compute_median_distance(distances)), classes, LAPLACIAN_PENALTY)


def fit_ridge(
    kernel: NDArray[np.float64], targets: NDArray[np.float64], penalties: NDArray[np.float64], groups: IntArray
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Returns the coefficients (N, classes), and each sample's prediction by a fit without its group, in closed form.

    With P = (`kernel` + diag(`penalties`))⁻¹, the coefficients are A = P Y, and group g's predictions Y_g − P_gg⁻¹ A_g.
    """
    precision = np.linalg.inv(kernel + np.diag(penalties))
    coefficients = precision @ targets
    left_out = targets - coefficients / precision.diagonal()[:, None]
    group_ids, group_sizes = np.unique(groups, return_counts=True)
    for group in group_ids[group_sizes > 1]:
        members = np.flatnonzero(groups == group)
        left_out[members] = targets[members] - np.linalg.solve(
            precision[np.ix_(members, members)], coefficients[members]
        )
    return coefficients, left_out


def _compute_squared_errors(kernel: NDArray[np.float64], classes: IntArray, penalty: float) -> NDArray[np.float64]:
    one_hot = classes[:, None] == np.unique(classes)
    targets = one_hot - 1 / one_hot.shape[1]
    _, left_out = fit_ridge(kernel, targets, np.full(len(kernel), penalty), np.arange(len(kernel)))
    return np.asarray(np.square(targets - left_out).sum(1))
