"""Discrepancies between intrinsic means. A sample's point in the Lie group is the covariance of its feature map."""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from zoo.core.interfaces import Alignment, Outputs
from zoo.core.nn.classwise import compute_class_contrasts
from zoo.core.nn.feature_maps import get_trainable_map
from zoo.core.nn.kernels import BANDWIDTH_SCALES, apply_gaussian_kernels
from zoo.core.nn.precision import promote_to_float32, use_full_precision
from zoo.plugins.liegroup.spd import compute_log_covariance

MAX_COVARIANCE_SIZE = 16


class _LieGroupDiscrepancy(Alignment):
    """The distance between the feature maps' points, plus `neck` times that between the features, taken in (ℝᵈ, +).

    The features are the head's input, and with a frozen backbone they depend little on the feature map. If the maps
    are unusable, the loss is only the distance between the features, weighted by `neck`, or by 1 if `neck` is 0.
    """

    reads_map = True

    def __init__(self, neck: NonNegativeFloat = 0) -> None:
        super().__init__()
        self.feature_weight = neck

    def forward(self, source: Outputs, target: Outputs, progress: float) -> Tensor:
        def compute_centred_distance(points: Tensor) -> Tensor:
            # For nearly equal points, the rounding error of uncentred means would appear as a discrepancy.
            return self._compute_distance(points - points.mean(0), source, target)

        features = promote_to_float32(torch.cat([source.features, target.features]))
        if not self.reads_map or (map_points := _compute_map_points(source, target)) is None:
            return (self.feature_weight or 1) * compute_centred_distance(features)
        map_distance = compute_centred_distance(map_points)
        if not self.feature_weight:
            return map_distance
        return map_distance + self.feature_weight * compute_centred_distance(features)

    def _compute_distance(self, points: Tensor, source: Outputs, target: Outputs) -> Tensor:
        """Returns the distance between the domains. `points` (Bs + Bt, ·) holds both batches in the log domain."""
        raise NotImplementedError


class LGMMD(_LieGroupDiscrepancy):
    """‖φ(μ_s) − φ(μ_t)‖², for the intrinsic means μ and the five-Gaussian kernel's feature map φ (Eq. 9)."""

    def _compute_distance(self, points: Tensor, source: Outputs, target: Outputs) -> Tensor:
        source_count = len(source.features)
        return _compute_kernel_distance(points[:source_count].mean(0) - points[source_count:].mean(0), points)


class LGCMMD(_LieGroupDiscrepancy):
    """The per-class LGMMD with soft target labels, averaged over the classes in both batches (Eq. 10)."""

    default_weight = 0.5
    class_conditional = True

    @use_full_precision
    def _compute_distance(self, points: Tensor, source: Outputs, target: Outputs) -> Tensor:
        contrasts, class_weights = compute_class_contrasts(source, target)
        return (class_weights * _compute_kernel_distance(contrasts.T.to(points) @ points, points)).sum()


class FeatureLGMMD(LGMMD):
    """`lgmmd` of the head's input, in (ℝᵈ, +): Eqs. 12 and 14 give the same features to it and to the classifier."""

    reads_map = False

    def __init__(self) -> None:
        super().__init__()


class FeatureLGCMMD(LGCMMD):
    """`lgcmmd` of the head's input, in (ℝᵈ, +): Eqs. 13 and 14 give the same features to it and to the classifier."""

    reads_map = False

    def __init__(self) -> None:
        super().__init__()


def _compute_map_points(source: Outputs, target: Outputs) -> Tensor | None:
    """Returns each sample's log covariance over the positions of its feature map, (Bs + Bt, ·).

    Returns None unless both domains have a trainable map with at least two positions.
    """
    feature_maps = [
        feature_map
        for feature_map in map(get_trainable_map, (source, target))
        if feature_map is not None and feature_map.shape[2] > 1
    ]
    if len(feature_maps) < 2:
        return None
    # Two positions per channel keep the covariance at full rank. Otherwise the ridge would dominate the logarithm.
    size_limits = [min(feature_map.shape[1], feature_map.shape[2] // 2) for feature_map in feature_maps]
    size = min(MAX_COVARIANCE_SIZE, *size_limits)
    return torch.cat([compute_log_covariance(_pool_channels(feature_map, size)) for feature_map in feature_maps])


@use_full_precision
def _pool_channels(feature_map: Tensor, group_count: int) -> Tensor:
    """Averages consecutive channels: (B, C, n) → (B, `group_count`, n). A learned projection could collapse."""
    channel_count, device = feature_map.shape[1], feature_map.device
    group_indices = torch.arange(channel_count, device=device) * group_count // channel_count
    group_masks = (group_indices == torch.arange(group_count, device=device)[:, None]).to(feature_map)
    return (group_masks / group_masks.sum(1, keepdim=True)) @ feature_map


def _compute_kernel_distance(differences: Tensor, points: Tensor) -> Tensor:
    """Returns 2 k(a, a) − 2 k(a, b), for the `differences` a − b (..., d).

    The bandwidth is estimated from all `points`. A bandwidth from only a and b would make the result constant.
    """
    return 2 * (len(BANDWIDTH_SCALES) - apply_gaussian_kernels(differences.square().sum(-1), points))
