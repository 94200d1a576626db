"""Weighted ridge regression, as normal equations that can be summed over datasets."""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot, pad

LOGIT_SCALE = 8
"""Converts the regression's outputs, whose targets are 0 and 1, to logits."""


class NormalEquations(NamedTuple):
    """Xᵀ W X and Xᵀ W Y, for the features X (N, d), the diagonal weights W and the targets Y (N, k)."""

    gram: Tensor
    moments: Tensor

    @classmethod
    def from_labels(cls, features: Tensor, labels: Tensor, class_count: int, weights: Tensor) -> Self:
        """Y is the one-hot encoding of `labels` (N,)."""
        weighted = features.T * weights
        return cls(weighted @ features, weighted @ one_hot(labels, class_count).to(features))

    def add_equations(self, other: Self) -> Self:
        return type(self)(self.gram + other.gram, self.moments + other.moments)

    def solve_coefficients(self, penalty: float) -> Tensor:
        """Returns (d, k), under the ridge `penalty`."""
        identity = torch.eye(len(self.gram), device=self.gram.device)
        coefficients: Tensor = torch.linalg.solve(self.gram + penalty * identity, self.moments)
        return coefficients


def create_design_matrix(features: Tensor) -> Tensor:
    """Returns (N, d + 1): `features` (N, d) at unit length, and a column of ones for the intercept."""
    return pad(normalize(features), (0, 1), value=1)


def compute_balanced_weights(labels: Tensor, total_weight: float) -> Tensor:
    """Returns (N,), with the same sum in each class that occurs in `labels` (N,)."""
    weights = 1 / labels.bincount()[labels]
    return total_weight * weights / weights.sum()


def predict_probabilities(features: Tensor, coefficients: Tensor) -> Tensor:
    return torch.softmax(LOGIT_SCALE * (features @ coefficients), 1)
