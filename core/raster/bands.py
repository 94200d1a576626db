"""A cube's spectra as model input: bad bands are dropped, and each pixel is either complete or no-data."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from zoo.core import limits
from zoo.core.config import Config
from zoo.core.raster.band_groups import BandGroup, list_band_groups
from zoo.core.raster.correction import BandCorrection
from zoo.core.raster.cube import Cube, FloatArray
from zoo.core.raster.distribution import BandDistribution
from zoo.core.raster.gaps import FactorModel, interpolate_missing_bands
from zoo.core.raster.tiling import Window

MAX_NAME_LENGTH = 100


class BandConfig(Config):
    """The bands that a model was fitted to."""

    count: Annotated[int, Field(ge=1, le=limits.MAX_BANDS)]
    dropped: tuple[int, ...] = ()
    """The zero-based indices of the bands that the model does not read."""
    wavelengths: tuple[float | None, ...] | None = None
    """Band centres in nanometres."""
    level: PositiveFloat = 1
    """The median magnitude of the scene's values."""
    names: tuple[Annotated[str, Field(max_length=MAX_NAME_LENGTH)], ...] | None = None
    groups: tuple[int, ...] | None = None
    """As `Cube.band_groups`."""
    distribution: BandDistribution | None = None
    """None only in format 1."""
    factor_model: FactorModel | None = None
    """The joint distribution of the kept bands, if there are several groups or the bands have wavelengths."""

    @model_validator(mode="after")
    def _check_band_count(self) -> Self:
        quantiles = self.distribution.quantiles if self.distribution else None
        per_band_fields = self.wavelengths, self.names, self.groups, quantiles
        if (
            not set(self.dropped) < set(range(self.count))
            or any(values is not None and len(values) != self.count for values in per_band_fields)
            or (self.factor_model and len(self.factor_model.means) != len(self.kept_indices))
        ):
            raise ValueError(f"the dropped bands and the per-band values do not fit the band count of {self.count}")
        return self

    @property
    def is_format_1(self) -> bool:
        return self.distribution is None

    @property
    def kept_indices(self) -> list[int]:
        """The zero-based indices of the bands that the model reads."""
        return sorted(set(range(self.count)) - set(self.dropped))

    def find_flagged_bands(self, cube: Cube) -> list[int]:
        """Returns the bands that the model reads and the header of `cube` marks as bad."""
        return sorted(set(cube.flagged_bands) - set(self.dropped))

    def list_groups(self, cube: Cube) -> list[BandGroup]:
        """Returns the groups of the kept bands in `cube`, whose bands are in the model's order."""
        return list_band_groups(self.kept_indices, cube.band_groups, cube.band_names, cube.wavelengths)


@dataclass(frozen=True)
class Spectra:
    """A `Layer` of the bands of `cube` that `bands` keeps. `cube` has the model's band order, and NaN for fill.

    An acquisition is missing where it lacks more than half of its bands, and its smaller gaps are interpolated.
    A pixel without any acquisition is no-data. Elsewhere, a missing group gets its expected value given the others.
    """

    cube: Cube
    bands: BandConfig
    correction: BandCorrection | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        return *self.cube.shape[:2], len(self.bands.kept_indices)

    @property
    def reliability(self) -> float:
        return self.correction.reliability if self.correction else 1

    def __getitem__(self, window: Window) -> FloatArray:
        values = self.cube[window]
        values[..., self.bands.find_flagged_bands(self.cube)] = np.nan
        if self.bands.dropped:
            values = values.take(self.bands.kept_indices, axis=2)
        if (is_missing := np.isnan(values)).any():
            is_incomplete = is_missing.any(axis=2) & ~is_missing.all(axis=2)
            pixels = self.interpolate_acquisitions(values[is_incomplete])
            is_missing = np.isnan(pixels)
            if (has_gap := is_missing.any(axis=1) & ~is_missing.all(axis=1)).any():
                pixels[has_gap] = self._impute_groups(pixels[has_gap])
            values[is_incomplete] = pixels
        return self.correction.apply(values) if self.correction else values

    def interpolate_acquisitions(self, pixels: FloatArray) -> FloatArray:
        """Fills the gaps within each acquisition of `pixels` (N, kept bands) in place, and makes no-data all NaN."""
        has_data = np.zeros(len(pixels), bool)
        for channels in self._acquisition_channels:
            spectra = pixels.take(channels, axis=1)
            interpolate_missing_bands(spectra)
            pixels[:, channels] = spectra
            has_data |= ~np.isnan(spectra[:, 0])
        pixels[~has_data] = np.nan
        return pixels

    @cached_property
    def _acquisition_channels(self) -> list[list[int]]:
        channel_by_band = {band: channel for channel, band in enumerate(self.bands.kept_indices)}
        groups = self.bands.list_groups(self.cube)
        return [[channel_by_band[band] for band in group.indices] for group in groups if not group.is_auxiliary]

    def _impute_groups(self, pixels: FloatArray) -> FloatArray:
        """A model that was fitted to a single group has no factor model, so it gets each band's training median."""
        if self.bands.factor_model:
            return self.bands.factor_model.impute(pixels)
        assert self.bands.distribution is not None
        medians = np.nan_to_num(np.median(self.bands.distribution.to_array(), axis=1))[self.bands.kept_indices]
        return np.where(np.isnan(pixels), medians.astype(np.float32), pixels)


def compute_value_level(values: FloatArray, default: float = 1) -> float:
    """Returns the median magnitude of the `values` that are neither NaN nor zero, or `default` if there are none."""
    magnitudes = np.abs(values)
    magnitudes = magnitudes[magnitudes > 0]
    return float(np.median(magnitudes)) if len(magnitudes) else default
