"""Estimates from a stratified random sample, with 95% confidence intervals.

Accuracies and area proportions are all ratios of two means. The combined ratio estimator equals the estimators of
Olofsson et al. (2014) if the strata are the map's classes, and remains valid if they are not (Stehman 2014).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zoo.core.raster.cube import IntArray

Z_95 = 1.96
MIN_STRATUM_SIZE = 2
"""The smallest number of points from which a stratum's variance can be estimated."""
MIN_NORMAL_COUNT = 5
"""Below this number of points with a property, the distribution of their count is too skewed for a normal interval."""

type Indicators = tuple[NDArray[np.bool_], NDArray[np.bool_]]
"""Whether each point counts in the numerator of a ratio, and whether it counts in the denominator."""


class Estimate(NamedTuple):
    """A value and the half-width of its 95% confidence interval."""

    value: float
    ci95: float | None = None
    """None if the labels support no interval."""

    def scale(self, factor: float) -> "Estimate":
        """Returns this estimate in another unit."""
        return Estimate(self.value * factor, None if self.ci95 is None else self.ci95 * factor)


@dataclass(frozen=True, eq=False)
class StratifiedSample:
    """Points that were drawn at random within each stratum. A stratum has none, or at least `MIN_STRATUM_SIZE`."""

    strata: IntArray
    """(N,): the index of each point's stratum."""
    stratum_areas: NDArray[np.float64]
    """(H,), in any unit."""

    @property
    def point_weights(self) -> NDArray[np.float64]:
        """(N,): the area w_i = A_h / n_h that each point represents."""
        return np.asarray(self.stratum_areas[self.strata] / np.bincount(self.strata)[self.strata])

    def estimate_ratio(
        self, numerator: NDArray[np.bool_], denominator: NDArray[np.bool_], relabelled: Indicators | None = None
    ) -> Estimate | None:
        """Returns the ratio of the areas in which two indicators y, x (N,) hold, or None if x holds at no point.

        R = Σ w_i y_i / X, for X = Σ w_i x_i. Var(R) = Σ_h A_h² s_h² / n_h / X², where s_h² is the sample variance of
        y − R·x in stratum h.

        A stratum whose points all agree has s_h = 0, whatever the sample missed there. `relabelled` has the indicators
        y', x' that each point would have with another label. With it, the standard error is at least the effect of one
        such label, max_i w_i |(y'_i − R·x'_i) − (y_i − R·x_i)| / X. This is the standard error of a stratum in which
        one point differs, so it widens only an interval that rests on less.
        """
        weights, sizes = self.point_weights, np.bincount(self.strata)[self.strata]
        if not (total := weights @ denominator):
            return None
        ratio = weights @ numerator / total
        residuals = numerator - ratio * denominator
        deviations = residuals - np.bincount(self.strata, residuals)[self.strata] / sizes
        variance = np.sum((weights * deviations) ** 2 * sizes / (sizes - 1)) / total**2
        ci95 = Z_95 * np.sqrt(variance)
        if relabelled:
            label_effect = np.max(weights * np.abs(relabelled[0] - ratio * relabelled[1] - residuals)) / total
            ci95 = max(ci95, min(Z_95 * label_effect, max(ratio, 1 - ratio)))
        return Estimate(float(ratio), float(ci95))

    @property
    def min_reliable_ci95(self) -> float:
        """The interval of an area fraction that rests on `MIN_NORMAL_COUNT` points of the largest weight."""
        return float(Z_95 * np.sqrt(MIN_NORMAL_COUNT) * self.point_weights.max() / self.point_weights.sum())


def allocate_sample(count: int, areas: NDArray[np.float64], capacities: IntArray, minimum: int) -> IntArray:
    """Returns the sample size of each stratum: proportional to `areas`, at least `minimum` and at most `capacities`.

    Each point beyond the minimum goes to the stratum with the largest area / (size + ½), the Sainte-Laguë rule.
    """
    sizes = np.minimum(capacities, minimum)
    for _ in range(count - sizes.sum()):
        sizes[np.argmax(np.where(sizes < capacities, areas / (sizes + 0.5), -1))] += 1
    return sizes
