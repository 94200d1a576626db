"""Converting spectra between two sensors, by the wavelengths of their bands."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from zoo.core.raster.bands import BandConfig
from zoo.core.raster.cube import Cube, FloatArray, IntArray
from zoo.core.raster.distribution import DoubleArray, read_sample
from zoo.core.raster.gaps import interpolate_missing_bands
from zoo.core.raster.tiling import get_strip_size, split_into_tiles

MAX_RELATIVE_WIDTH = 0.12
MAX_SPACING_DEVIATION = 0.15
MIN_WIDTH_NM, COVERAGE_MARGIN_NM = 5, 15
MIN_COMMON_BAND_COUNT, MIN_COMMON_SHARE = 3, 1 / 3
MIN_MODEL_RANGE_SHARE = 0.5
SAME_SENSOR_TOLERANCE_NM = 2


@dataclass(frozen=True, eq=False)
class Sensor:
    """The usable bands of one acquisition."""

    indices: IntArray
    centres: DoubleArray
    """In nanometres."""

    @classmethod
    def from_bands(cls, bands: BandConfig) -> Self | None:
        """Returns None for a stack of several groups, and if a kept band has no wavelength."""
        return cls._create(bands.kept_indices, bands.wavelengths, bands.groups)

    @classmethod
    def from_cube(cls, cube: Cube) -> Self | None:
        """As `from_bands`, without the bands that are empty, constant or marked as bad."""
        sample = read_sample(cube)
        ranges = np.fmax.reduce(sample, initial=np.nan) - np.fmin.reduce(sample, initial=np.nan)
        has_data = np.flatnonzero(ranges > 0 if (ranges > 0).any() else ranges == 0)
        return cls._create(np.setdiff1d(has_data, cube.flagged_bands).tolist(), cube.wavelengths, cube.band_groups)

    @classmethod
    def _create(
        cls, indices: Sequence[int], wavelengths: Sequence[float | None] | None, groups: Sequence[int] | None
    ) -> Self | None:
        centres = np.array([wavelengths[index] for index in indices] if wavelengths else [], float)
        is_usable = len(centres) and not np.isnan(centres).any() and len(set(groups or ())) <= 1
        return cls(np.array(indices), centres) if is_usable else None

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: NDArray[np.bool_]) -> Self:
        return type(self)(self.indices[index], self.centres[index])

    def __str__(self) -> str:
        return f"{len(self)} bands from {self.centres.min():.0f} to {self.centres.max():.0f} nm"

    @property
    def widths(self) -> DoubleArray:
        """The distance to the nearest band. Unless five or more are evenly spaced, at most `MAX_RELATIVE_WIDTH` · λ."""
        distances = np.abs(self.centres[:, None] - self.centres) + np.diag(np.full(len(self), np.inf))
        widths = distances.min(axis=1).clip(MIN_WIDTH_NM)
        is_even = len(self) >= 5 and np.median(np.abs(widths / np.median(widths) - 1)) < MAX_SPACING_DEVIATION
        return np.asarray(
            np.minimum(widths, np.maximum(MAX_RELATIVE_WIDTH * self.centres, is_even * np.median(widths)))
        )

    def find_covered(self, other: "Sensor") -> NDArray[np.bool_]:
        """Returns a mask of the bands that contain the centre of a band of `other`."""
        distances = np.abs(self.centres[:, None] - other.centres).min(axis=1)
        return np.asarray(distances <= self.widths / 2 + COVERAGE_MARGIN_NM)

    def find_in_range(self, other: "Sensor") -> NDArray[np.bool_]:
        """Returns a mask of the bands between the lower edge of the first band of `other` and the upper of its last."""
        margins = other.widths / 2 + COVERAGE_MARGIN_NM
        return np.asarray(
            ((other.centres - margins).min() <= self.centres) & (self.centres <= (other.centres + margins).max())
        )

    def is_coarser(self, other: "Sensor") -> bool:
        """Returns whether this sensor has no more bands than `other` in their common range."""
        return bool(self.find_in_range(other).sum() <= other.find_in_range(self).sum())

    def compute_responses(self, fine: "Sensor") -> DoubleArray:
        """Returns the weights (bands, bands of `fine`) that average a spectrum of `fine` into these bands.

        A weight is the overlap of the two bands. A band that overlaps none takes the nearest.
        """
        distances, widths = np.abs(self.centres[:, None] - fine.centres), self.widths[:, None]
        weights = np.clip((widths + fine.widths) / 2 - distances, 0, np.minimum(widths, fine.widths))
        weights[np.arange(len(self)), distances.argmin(axis=1)] += 1e-9
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def has_enough_common_bands(first: Sensor, second: Sensor) -> bool:
    coarse, fine = (first, second) if first.is_coarser(second) else (second, first)
    min_count = max(MIN_COMMON_BAND_COUNT, MIN_COMMON_SHARE * min(len(first), len(second)))
    return bool(coarse.find_covered(fine).sum() >= min_count)


def can_resample(scene: Sensor, model: Sensor, bands: BandConfig) -> bool:
    """Returns whether `resample_bands` applies. It does not to a scene of the model's sensor that lacks a few bands."""
    is_subset = (np.abs(scene.centres[:, None] - model.centres).min(axis=1) <= SAME_SENSOR_TOLERANCE_NM).all()
    if is_subset and 2 * len(scene) > len(model):
        return False
    has_range = model.find_in_range(scene).mean() > MIN_MODEL_RANGE_SHARE and has_enough_common_bands(scene, model)
    return bool(has_range and (bands.factor_model or _is_measured(model, scene)))


def resample_bands(cube: Cube, scene: Sensor, model: Sensor, bands: BandConfig) -> Cube:
    """Returns `cube`, whose bands are `scene`, in the `bands` of a model, whose kept ones are `model`.

    The finer sensor is averaged into the bands of the coarser. Where the model reads more than that, it gets the
    expected spectrum of its training scene given those averages.
    """
    if model.is_coarser(scene):
        is_covered = model.find_covered(scene)
        scene_responses, model_responses = model.compute_responses(scene)[is_covered], np.eye(len(model))[is_covered]
    else:
        is_covered = scene.find_covered(model)
        scene_responses, model_responses = np.eye(len(scene))[is_covered], scene.compute_responses(model)[is_covered]
    matrix, offset = scene_responses.T, np.zeros(len(model))
    if bands.factor_model and not _is_measured(model, scene):
        regression, offset = bands.factor_model.compute_regression(model_responses)
        matrix = matrix @ regression

    def read(rows: slice, cols: slice) -> FloatArray:
        shape = rows.stop - rows.start, cols.stop - cols.start
        values = np.full((*shape, bands.count), np.nan, np.float32)
        for strip, _ in split_into_tiles(shape, *get_strip_size((*shape, cube.shape[2]))):
            spectra = cube[slice(rows.start + strip.start, rows.start + strip.stop), cols].take(scene.indices, axis=2)
            interpolate_missing_bands(spectra.reshape(-1, len(scene)))
            values[strip, :, model.indices] = spectra @ matrix.astype(np.float32) + offset.astype(np.float32)
        return values

    note = f"{cube.name} was resampled from {scene} to {model}, through {is_covered.sum()} common bands."
    return replace(
        cube,
        shape=(*cube.shape[:2], bands.count),
        read=read,
        wavelengths=bands.wavelengths,
        flagged_bands=(),
        band_names=bands.names,
        band_groups=None,
        notes=(*cube.notes, note),
    )


def _is_measured(model: Sensor, scene: Sensor) -> bool:
    return model.is_coarser(scene) and bool(model.find_covered(scene).all())
