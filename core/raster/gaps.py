"""Values for missing bands: interpolation within a spectrum, and the conditional expectation of a whole group."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from zoo.core.config import Config
from zoo.core.raster.cube import FloatArray
from zoo.core.raster.distribution import DoubleArray, Float32, round_values

MAX_FACTOR_COUNT = 32
MAX_LOADING_COUNT = 40_000
"""Bounds the size of config.json."""
MIN_NOISE_VARIANCE = 0.01
MEASUREMENT_NOISE = 0.001
"""The noise variance of another sensor's band, as a share of the band's variance."""
ITERATION_COUNT = 10

Loading = Annotated[float, Field(ge=-2, le=2)]


class FactorModel(Config):
    """A Gaussian model of a scene's bands: standardised, they are `loadings` × factors, plus independent noise."""

    means: tuple[Float32, ...]
    deviations: tuple[Annotated[Float32, Field(gt=0)], ...]
    loadings: tuple[Annotated[tuple[Loading, ...], Field(min_length=1, max_length=MAX_FACTOR_COUNT)], ...]
    """(bands, factors)."""

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if not len(self.means) == len(self.deviations) == len(self.loadings) or len(set(map(len, self.loadings))) != 1:
            raise ValueError("means, deviations and loadings must have one entry of equal size per band")
        return self

    @classmethod
    def fit(cls, pixels: FloatArray) -> Self:
        """Estimates the model from `pixels` (N, bands). Any NaN is imputed from the previous iteration's model."""
        pixels = pixels[~np.isnan(pixels).all(axis=1)] if np.isfinite(pixels).any() else pixels
        is_missing = ~np.isfinite(pixels)
        observed = np.ma.masked_array(np.where(is_missing, 0, pixels).astype(float), is_missing)
        means, deviations = observed.mean(axis=0).filled(0), observed.std(axis=0).filled(0)
        deviations[deviations == 0] = 1
        standardised = ((observed - means) / deviations).filled(np.nan)
        completed = np.nan_to_num(standardised)
        factor_count = min(MAX_FACTOR_COUNT, MAX_LOADING_COUNT // pixels.shape[1])
        for _ in range(ITERATION_COUNT if is_missing.any() else 1):
            centre, scale = completed.mean(axis=0), completed.std(axis=0).clip(0.1)
            _, singular_values, axes = np.linalg.svd((completed - centre) / scale, full_matrices=False)
            loadings = axes[:factor_count].T * singular_values[:factor_count] / np.sqrt(len(pixels))
            completed = _impute_standardised((standardised - centre) / scale, loadings) * scale + centre
        return cls(
            means=round_values(means + centre * deviations),
            deviations=round_values(scale * deviations),
            loadings=loadings.round(4).tolist(),
        )

    def impute(self, pixels: FloatArray) -> FloatArray:
        """Returns `pixels` (N, bands) with each NaN replaced by its expectation given the pixel's other bands."""
        means, deviations = np.array(self.means), np.array(self.deviations)
        expected = _impute_standardised((pixels - means) / deviations, np.array(self.loadings)) * deviations + means
        return np.where(np.isnan(pixels), expected.astype(np.float32), pixels)

    def compute_regression(self, responses: DoubleArray) -> tuple[DoubleArray, DoubleArray]:
        """Returns M and c such that E[x | y] = y M + c, for spectra x and measurements y = x `responses`ᵀ + noise."""
        loadings, means = np.array(self.loadings), np.array(self.means)
        correlation = loadings @ loadings.T
        np.fill_diagonal(correlation, np.maximum(correlation.diagonal(), 1))
        cross_covariance = responses @ (correlation * np.outer(self.deviations, self.deviations))
        covariance = cross_covariance @ responses.T
        matrix = np.linalg.solve(covariance + MEASUREMENT_NOISE * np.diag(covariance.diagonal()), cross_covariance)
        return matrix, means - responses @ means @ matrix


def _impute_standardised(pixels: DoubleArray, loadings: DoubleArray) -> DoubleArray:
    """Fills the NaN of `pixels` in place, with one linear solve per pattern of missing bands."""
    is_missing = np.isnan(pixels)
    weighted = loadings / np.maximum(1 - np.square(loadings).sum(axis=1, keepdims=True), MIN_NOISE_VARIANCE)
    patterns = np.ascontiguousarray(np.packbits(is_missing, axis=1))
    keys = patterns.view(f"V{patterns.shape[1]}").ravel()
    order = np.argsort(keys)
    for indices in np.split(order, np.flatnonzero(keys[order][1:] != keys[order][:-1]) + 1):
        is_observed = ~is_missing[indices[0]]
        precision = np.eye(loadings.shape[1]) + loadings[is_observed].T @ weighted[is_observed]
        factors = pixels[np.ix_(indices, is_observed)] @ weighted[is_observed] @ np.linalg.inv(precision)
        pixels[np.ix_(indices, ~is_observed)] = factors @ loadings[~is_observed].T
    return pixels


def interpolate_missing_bands(spectra: FloatArray) -> None:
    """Replaces each NaN of `spectra` (N, bands) by the mean of the nearest valid band on either side, in place.

    A spectrum that lacks more than half of its bands becomes NaN in all of them.
    """
    missing_counts = np.isnan(spectra).sum(axis=1)
    is_empty = 2 * missing_counts > spectra.shape[1]
    is_incomplete = (missing_counts > 0) & ~is_empty
    incomplete = spectra[is_incomplete]
    previous_values, next_values = _fill_forward(incomplete), _fill_forward(incomplete[:, ::-1])[:, ::-1]
    spectra[is_incomplete] = (np.fmin(previous_values, next_values) + np.fmax(previous_values, next_values)) / 2
    spectra[is_empty] = np.nan


def _fill_forward(spectra: FloatArray) -> FloatArray:
    band_indices = np.arange(spectra.shape[1], dtype=np.int16)
    last_valid_indices = np.maximum.accumulate(np.where(np.isnan(spectra), 0, band_indices), axis=1)
    return np.take_along_axis(spectra, last_valid_indices, axis=1)
