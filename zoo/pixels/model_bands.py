"""Reading a cube with a trained model's bands, and refusing one that the model would map wrongly."""

import logging
from dataclasses import replace

import numpy as np

from zoo.core.errors import ZooError
from zoo.core.io.band_selection import take_bands
from zoo.core.pixels.scene import Scene
from zoo.core.raster.band_matching import BandMismatchError, match_bands
from zoo.core.raster.band_resampling import Sensor, can_resample, resample_bands
from zoo.core.raster.bands import BandConfig, Spectra, compute_value_level
from zoo.core.raster.cube import Cube, FloatArray
from zoo.core.raster.distribution import BandDistribution, read_sample
from zoo.core.raster.fill import format_band_numbers, mask_fill, mask_format_1_fill
from zoo.core.raster.value_check import describe_level_mismatch, describe_value_mismatch

log = logging.getLogger(__name__)


def prepare_cube(scene: Scene, cube: Cube, bands: BandConfig) -> Cube:
    """Returns the `cube` of `scene` with the model's bands and groups, and NaN for fill.

    The scene of another sensor is resampled, if both have wavelengths and share enough of the spectrum.
    """
    try:
        cube = arrange_bands(cube, match_bands(bands, cube, scene.check_values))
    except BandMismatchError:
        model_sensor = None if bands.is_format_1 else Sensor.from_bands(bands)
        cube = mask_fill(cube, scene.nodata is None)
        if not (model_sensor and (sensor := Sensor.from_cube(cube)) and can_resample(sensor, model_sensor, bands)):
            raise
        cube = resample_bands(cube, sensor, model_sensor, bands)
    if bands.is_format_1:
        return mask_format_1_fill(replace(cube, band_groups=None))
    if bands.groups:
        cube = replace(cube, band_groups=bands.groups, band_names=bands.names, wavelengths=bands.wavelengths)
    return mask_fill(cube, scene.nodata is None)


def arrange_bands(cube: Cube, indices: list[int | None]) -> Cube:
    """Returns the bands of `cube` at `indices`, with an empty band for None, and a note if that changes anything."""
    if indices == list(range(cube.shape[2])):
        return cube
    selected = take_bands(cube, [index or 0 for index in indices])
    absent_bands = [band for band, index in enumerate(indices) if index is None]

    def read(rows: slice, cols: slice) -> FloatArray:
        values = selected[rows, cols]
        values[..., absent_bands] = np.nan
        return values

    numbers = format_band_numbers([index for index in indices if index is not None])
    note = f"The model's bands are these bands of {cube.name} (counted from 1): {numbers}."
    return replace(selected, read=read, notes=(*cube.notes, note))


def has_model_bands(bands: BandConfig, spectra: Spectra) -> bool:
    """Returns whether `spectra` has the model's bands in the same order, the same dropped bands and the same units."""
    try:
        indices = match_bands(bands, spectra.cube)
    except BandMismatchError:
        return False
    other = spectra.bands
    if indices != list(range(other.count)) or bands.dropped != other.dropped:
        return False
    if bands.is_format_1 or other.distribution is None:
        return not describe_level_mismatch(bands, other.level)
    return not describe_value_mismatch(bands, spectra.cube, other.distribution)


def check_flagged_bands(bands: BandConfig, cube: Cube) -> None:
    """Warns if the header of `cube` marks bands that the model reads as bad, and raises for more than half."""
    flagged_bands = bands.find_flagged_bands(cube)
    if 2 * len(flagged_bands) > len(bands.kept_indices):
        raise ZooError(
            f"The header of {cube.name} marks {len(flagged_bands)} of the model's {len(bands.kept_indices)} bands "
            "as bad, which is more than half. Check the header, or label a few pixels of this scene and fit to it."
        )
    if flagged_bands:
        log.warning(
            "The header of %s marks bands that the model reads as bad (counted from 1): %s. "
            "They are interpolated from the nearest good bands, which can lower the accuracy.",
            cube.name,
            format_band_numbers(flagged_bands),
        )


def check_values(bands: BandConfig, cube: Cube) -> None:
    """Raises if a sample of `cube`, from `prepare_cube`, suggests other units, an offset or another band order."""
    sample = read_sample(cube)
    if bands.is_format_1:
        reason = describe_level_mismatch(bands, compute_value_level(sample[:, bands.kept_indices], 0))
    else:
        reason = describe_value_mismatch(bands, cube, BandDistribution.from_sample(sample))
    if reason:
        raise ZooError(
            f"The model would map {cube.name} wrongly: {reason}. Convert the values to the training scene's, reorder "
            "the bands with --bands, or fit to this scene. If the values are right, pass --no-check-values "
            "(Scene.check_values=False)."
        )
