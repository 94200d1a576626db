"""Relative radiometric correction that tolerates a change of class shares."""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from scipy.cluster.vq import vq
from torch import Tensor

from zoo.core.pixels.corrector import Corrector
from zoo.core.raster.correction import BandCorrection
from zoo.core.raster.cube import FloatArray, IntArray

MIN_SAMPLE_SIZE, MIN_CLUSTER_SIZE = 100, 5
CLUSTERING_ITERATIONS, MATCHING_ITERATIONS = 10, 15
CONTRAST_WEIGHT, MIN_CONTRAST = 0.5, 0.05
DARK_PERCENTILE = 1
OUTLIER_DISTANCE_RATIO = 4
"""Moment matching ignores neighbourhoods that are this many times as far from a cluster as the median one."""
MAX_FAMILIAR_DISTANCE = 1.2
"""A scene whose median distance to a cluster, in that cluster's radii, is below this is not corrected."""
PENALTIES = 1, 1.02, 1.05, 1.05
"""Factors on the distance of each candidate: none, dark object, reweighted moments, plain moments."""
HALF_RELIABLE_SHIFT = 15
"""The root mean square change, in the reference's standard deviations, at which reliability is 0.5."""


class RadiometricCorrector(Corrector):
    """Selects the per-band gain and offset under which a scene is most like some part of the reference scene.

    The reference is stored as `clusters` clusters of 5 × 5 neighbourhoods, by their means and contrasts. The candidates
    are no correction, dark-object subtraction (Chavez 1988), matching each band's mean and variance, and matching
    them to those of the clusters in the shares that the scene has. The last handles a scene with other class shares.
    The candidate with the lowest median distance to a cluster is selected.
    """

    scale: Tensor
    """(bands,): the reference's standard deviations, the unit of all other buffers."""
    dark_level: Tensor
    centres: Tensor
    """(clusters, 2 · bands): the neighbourhoods' means, and then their weighted log contrasts."""
    variances: Tensor
    """(clusters, bands): of the pixels in each cluster."""
    radii: Tensor
    shares: Tensor
    """(clusters,): 0 for an unused cluster."""

    def __init__(self, channels: int, clusters: Annotated[int, Field(ge=2, le=1024)] = 64) -> None:
        super().__init__()
        self.register_buffer("scale", torch.ones(channels))
        self.register_buffer("dark_level", torch.zeros(channels))
        self.register_buffer("centres", torch.zeros(clusters, 2 * channels))
        self.register_buffer("variances", torch.zeros(clusters, channels))
        self.register_buffer("radii", torch.ones(clusters))
        self.register_buffer("shares", torch.zeros(clusters))

    def fit(self, neighbourhoods: FloatArray) -> None:
        self.shares.zero_()
        if len(neighbourhoods) < MIN_SAMPLE_SIZE:
            return
        scale = neighbourhoods.std(axis=(0, 1), dtype=np.float64).astype(np.float32)
        scale[scale == 0] = 1
        sample = _Sample(neighbourhoods / scale)
        points = sample.describe(_create_identity(len(scale)))
        self.scale.copy_(torch.from_numpy(scale))
        self.dark_level.copy_(torch.from_numpy(sample.dark_level))
        for index, members in enumerate(_find_clusters(points, len(self.shares))):
            centre = points[members].mean(0)
            self.centres[index] = torch.from_numpy(centre)
            self.variances[index] = torch.from_numpy(sample.compute_moments(members)[1])
            self.radii[index] = max(float(np.median(np.linalg.norm(points[members] - centre, axis=1))), 1e-3)
            self.shares[index] = len(members) / len(points)

    def estimate(self, neighbourhoods: FloatArray) -> BandCorrection | None:
        if len(neighbourhoods) < MIN_SAMPLE_SIZE or not self.shares.any():
            return None
        scale = self.scale.numpy(force=True)
        sample, identity = _Sample(neighbourhoods / scale), _create_identity(len(scale))
        indices, distances = self._assign_clusters(sample, identity)
        if np.median(distances / self.radii.numpy(force=True)[indices]) < MAX_FAMILIAR_DISTANCE:
            return None
        candidates = [
            identity,
            BandCorrection(identity.gain, self.dark_level.numpy(force=True) - sample.dark_level),
            self._match_reweighted_moments(sample, identity),
            self._match_moments(sample, np.arange(len(neighbourhoods)), self.shares.numpy(force=True)),
        ]
        medians = [np.median(self._assign_clusters(sample, candidate)[1]) for candidate in candidates]
        if (best := candidates[np.argmin(np.multiply(medians, PENALTIES))]) is identity:
            return None
        shift = float(np.sqrt(np.mean(np.square(best.apply(sample.means) - sample.means))))
        return BandCorrection(best.gain, best.offset * scale, 1 / (1 + (shift / HALF_RELIABLE_SHIFT) ** 3))

    def _assign_clusters(self, sample: "_Sample", correction: BandCorrection) -> tuple[IntArray, FloatArray]:
        """Returns the nearest cluster (N,) of each corrected neighbourhood, and the distance to it."""
        indices, distances = vq(sample.describe(correction), self.centres[self.shares > 0].numpy(force=True))
        return indices, distances

    def _match_reweighted_moments(self, sample: "_Sample", correction: BandCorrection) -> BandCorrection:
        """Alternates between estimating the clusters' shares in the scene and matching the moments of that mixture."""
        for _ in range(MATCHING_ITERATIONS):
            indices, distances = self._assign_clusters(sample, correction)
            inliers = np.flatnonzero(distances <= OUTLIER_DISTANCE_RATIO * np.median(distances))
            correction = self._match_moments(sample, inliers, np.bincount(indices[inliers], minlength=len(self.shares)))
        return correction

    def _match_moments(self, sample: "_Sample", members: IntArray, shares: FloatArray | IntArray) -> BandCorrection:
        """Returns the correction that gives the `members` of `sample` the moments of the clusters in these `shares`."""
        means = self.centres[:, : len(self.scale)].numpy(force=True)
        expected_mean, expected_variance = _pool_moments(means, self.variances.numpy(force=True), shares)
        mean, variance = sample.compute_moments(members)
        gain = np.sqrt((expected_variance + 1e-12) / (variance + 1e-12))
        return BandCorrection(gain, expected_mean - gain * mean)


class _Sample:
    """The statistics of `neighbourhoods` (N, pixels, bands)."""

    def __init__(self, neighbourhoods: FloatArray) -> None:
        self.means, self.deviations = neighbourhoods.mean(1), neighbourhoods.std(1)
        self.dark_level = np.percentile(neighbourhoods[:, ::6], DARK_PERCENTILE, axis=(0, 1)).astype(np.float32)

    def describe(self, correction: BandCorrection) -> FloatArray:
        """Returns (N, 2 · bands), in the layout of `RadiometricCorrector.centres`."""
        contrasts = CONTRAST_WEIGHT * np.log(correction.gain * self.deviations + MIN_CONTRAST)
        return np.hstack([correction.apply(self.means), contrasts])

    def compute_moments(self, members: IntArray) -> tuple[FloatArray, FloatArray]:
        return _pool_moments(self.means[members], np.square(self.deviations[members]), np.ones_like(members))


def _create_identity(band_count: int) -> BandCorrection:
    return BandCorrection(np.ones(band_count, np.float32), np.zeros(band_count, np.float32))


def _pool_moments(
    means: FloatArray, variances: FloatArray, weights: FloatArray | IntArray
) -> tuple[FloatArray, FloatArray]:
    """Returns the mean and variance (bands,) of a mixture whose components have `means` and `variances` (N, bands)."""
    shares = (weights / weights.sum()).astype(np.float32)
    mean = shares @ means
    return mean, shares @ (variances + np.square(means - mean))


def _find_clusters(points: FloatArray, max_count: int) -> list[IntArray]:
    """Returns the members of up to `max_count` k-means clusters. None is so small that it would publish a pixel."""
    count = min(max_count, len(points) // (4 * MIN_CLUSTER_SIZE))
    centres = points[np.random.default_rng(0).choice(len(points), count, replace=False)]
    for _ in range(CLUSTERING_ITERATIONS):
        indices = vq(points, centres)[0]
        clusters = [np.flatnonzero(indices == index) for index in range(len(centres))]
        clusters = [members for members in clusters if len(members) >= MIN_CLUSTER_SIZE]
        centres = np.stack([points[members].mean(0) for members in clusters])
    return clusters
