"""Reducing a target to the bands that its sources also measure."""

from collections.abc import Sequence
from dataclasses import replace

from zoo.core.errors import ZooError
from zoo.core.raster.band_matching import BandMismatchError, match_bands
from zoo.core.raster.band_resampling import Sensor, has_enough_common_bands
from zoo.core.raster.bands import BandConfig
from zoo.core.raster.fill import format_band_numbers
from zoo.pixels.data import PixelDomain
from zoo.pixels.model_bands import prepare_cube
from zoo.pixels.statistics import compute_scene_statistics


def select_common_bands(target: PixelDomain, sources: Sequence[PixelDomain]) -> PixelDomain:
    """Returns `target` in the bands of the coarsest sensor that all the scenes cover.

    It is read by `prepare_cube`, as the saved model will read it, so that it has the same fingerprint there.
    """
    result, notes = target, list(target.statistics.notes)
    for source in sources:
        bands, uncovered = _compare_sensors(result, source)
        if bands is result.statistics.spectra.bands and not uncovered:
            continue
        if bands is result.statistics.spectra.bands:
            numbers = format_band_numbers(uncovered)
            notes.append(f"Dropped the bands that {source.cube.name} does not cover (counted from 1): {numbers}.")
        dropped = tuple(sorted({*bands.dropped, *uncovered}))
        bands = bands.model_copy(update={"dropped": dropped, "factor_model": None})
        cube = prepare_cube(target.scene, target.cube, bands)
        cube = replace(cube, flagged_bands=(*cube.flagged_bands, *dropped))
        statistics = compute_scene_statistics(cube, target.scene.nodata is None)
        result = replace(target, statistics=replace(statistics, notes=(*notes, *cube.notes[len(target.cube.notes) :])))
    return result


def find_empty_source_bands(bands: BandConfig, source: PixelDomain) -> list[int]:
    """Returns those of the kept `bands` whose match in `source` is constant or has no data."""
    empty_indices = set(source.statistics.spectra.bands.dropped) - set(source.cube.flagged_bands)
    indices = _match_source_bands(bands, source)
    return [band for band in bands.kept_indices if indices and indices[band] in empty_indices]


def _match_source_bands(bands: BandConfig, source: PixelDomain) -> list[int | None] | None:
    try:
        return match_bands(bands, source.cube)
    except BandMismatchError:
        return None


def _compare_sensors(target: PixelDomain, source: PixelDomain) -> tuple[BandConfig, list[int]]:
    """Returns the bands of the coarser scene, and the indices of those that the other does not cover."""
    target_bands, source_bands = target.statistics.spectra.bands, source.statistics.spectra.bands
    target_sensor, source_sensor = Sensor.from_bands(target_bands), Sensor.from_bands(source_bands)
    if _match_source_bands(target_bands, source) or not (target_sensor and source_sensor):
        return target_bands, find_empty_source_bands(target_bands, source)
    if not has_enough_common_bands(target_sensor, source_sensor):
        raise ZooError(
            f"{target.cube.name} has {target_sensor} and {source.cube.name} has {source_sensor}, so they share too "
            "little of the spectrum. Use another source, or label a few pixels of the target (--labels)."
        )
    if target_sensor.is_coarser(source_sensor):
        return target_bands, target_sensor.indices[~target_sensor.find_covered(source_sensor)].tolist()
    return source_bands, source_sensor.indices[~source_sensor.find_covered(target_sensor)].tolist()
