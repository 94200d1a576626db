"""The label-free statistics of a scene, from one pass over its cube and a sample of it."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from zoo.core.errors import ZooError
from zoo.core.io.format_1 import uses_format_1_rules
from zoo.core.pixels.interfaces import LabelledPixels
from zoo.core.progress import track_progress
from zoo.core.raster.band_groups import list_band_groups, to_indexer
from zoo.core.raster.bands import MAX_NAME_LENGTH, BandConfig, Spectra, compute_value_level
from zoo.core.raster.cube import Cube, FloatArray, IntArray
from zoo.core.raster.distribution import BandDistribution, read_sample
from zoo.core.raster.fill import format_band_numbers, mask_fill, mask_format_1_fill
from zoo.core.raster.gaps import FactorModel
from zoo.core.raster.labels import Labels
from zoo.core.raster.tiling import Window, expand_window, get_strip_size, split_into_tiles

SAMPLE_PIXEL_COUNT = 20_000
MAX_PATCH_VALUES = 32_000_000
MAX_WHOLE_SCENE_PIXELS = 1_000_000
PATCH_SIZE = 48


@dataclass(frozen=True, eq=False)
class SceneStatistics:
    spectra: Spectra
    fingerprint: str
    """A hash of the scene's values, independent of the file format."""
    sample_pixels: IntArray
    """(N, 2): the rows and columns of a uniform sample of the valid pixels."""
    notes: tuple[str, ...]

    @property
    def unlabelled_pixels(self) -> LabelledPixels:
        """`sample_pixels`, all of class 0."""
        rows, cols = self.sample_pixels.T
        return LabelledPixels(rows, cols, np.zeros_like(rows), np.arange(len(rows)))

    def read_sample_patches(self, large_size: int = 0) -> list[FloatArray]:
        """Returns patches (h, w, bands) for fitting statistics: the whole scene if it is small, or else a sample.

        The sample ends with a few patches of `large_size` pixels a side, if that is set.
        """
        shape = self.spectra.shape
        if math.prod(shape) <= MAX_PATCH_VALUES and shape[0] * shape[1] <= MAX_WHOLE_SCENE_PIXELS:
            return [self.spectra[slice(0, shape[0]), slice(0, shape[1])]]
        patches = self._read_patches(PATCH_SIZE, MAX_PATCH_VALUES, 256)
        return patches + (self._read_patches(large_size, MAX_PATCH_VALUES // 2, 9) if large_size else [])

    def _read_patches(self, size: int, max_values: int, max_count: int) -> list[FloatArray]:
        shape, pixel_count = self.spectra.shape, len(self.sample_pixels)
        patch_count = min(max(max_values // (size**2 * shape[2]), 1), max_count, pixel_count)
        centres = self.sample_pixels[np.sort(np.random.default_rng(0).choice(pixel_count, patch_count, replace=False))]
        windows = (expand_window((slice(r, r), slice(c, c)), size // 2, shape)[0] for r, c in centres.tolist())
        return [self.spectra[window] for window in windows]


def compute_fingerprint(cube: Cube) -> str:
    """Returns the `SceneStatistics.fingerprint` of `cube` without its other statistics."""
    return hash_values(_mask_fill(cube))


def hash_values(cube: Cube) -> str:
    """Returns the fingerprint of a `cube` whose fill is already NaN."""
    digest = _start_fingerprint(cube)
    for _, values in _read_strips(cube):
        digest.update(values.data)
    return digest.hexdigest()


def compute_scene_statistics(cube: Cube, infers_border: bool = True) -> SceneStatistics:
    """`infers_border` is that of `mask_fill`."""
    cube = _mask_fill(cube, infers_border)
    _, col_count, band_count = cube.shape
    minima, maxima = np.full((2, band_count), np.nan, np.float32)
    sampling_step = max(1, cube.shape[0] * col_count // SAMPLE_PIXEL_COUNT)
    digest, rng = _start_fingerprint(cube), np.random.default_rng(0)
    groups = list_band_groups(range(band_count), cube.band_groups, cube.band_names, cube.wavelengths)
    acquisition_bands = to_indexer([band for group in groups if not group.is_auxiliary for band in group.indices])
    sample_indices, sample_values = [], []
    for (rows, _), values in _read_strips(cube):
        digest.update(values.data)
        np.fmin(minima, np.fmin.reduce(values), out=minima)
        np.fmax(maxima, np.fmax.reduce(values), out=maxima)
        valid = np.flatnonzero(~np.isnan(np.fmax.reduce(values[:, acquisition_bands], axis=1)))
        # A fixed stride would select the same few columns whenever it divides the width.
        selected = np.sort(rng.choice(valid, math.ceil(len(valid) / sampling_step), replace=False))
        sample_indices.append(selected + rows.start * col_count)
        sample_values.append(values[selected[::16]])

    dropped_by_reason = {
        "the file's header marks as bad": list(cube.flagged_bands),
        "hold no data": np.flatnonzero(np.isnan(minima)).tolist(),
        "are constant": np.flatnonzero(minima == maxima).tolist(),
    }
    dropped = sorted({band for bands in dropped_by_reason.values() for band in bands})
    if set(np.arange(band_count)[acquisition_bands]) <= set(dropped):
        raise ZooError(f"Every band of {cube.name} is constant, empty or marked as bad. Check the file and its header.")
    notes = tuple(
        f"Dropped the bands that {reason} (counted from 1): {format_band_numbers(bands)}."
        for reason, bands in dropped_by_reason.items()
        if bands
    )
    level = compute_value_level(np.concatenate(sample_values))
    bands = _create_band_config(cube, tuple(dropped), level)
    sample_pixels = np.stack(np.divmod(np.concatenate(sample_indices), col_count), axis=1)
    return SceneStatistics(Spectra(cube, bands), digest.hexdigest(), sample_pixels, cube.notes + notes)


def drop_nodata_labels(labels: Labels, spectra: Spectra) -> Labels:
    """Returns the labels on valid pixels, with a note that counts the others and names any lost class."""
    is_valid = np.ones(len(labels), bool)
    for rows, cols in split_into_tiles(spectra.shape, *get_strip_size(spectra.cube.shape)):
        in_strip = slice(*np.searchsorted(labels.rows, [rows.start, rows.stop]))
        if in_strip.start < in_strip.stop:
            values = spectra[rows, cols][labels.rows[in_strip] - rows.start, labels.cols[in_strip], 0]
            is_valid[in_strip] = ~np.isnan(values)
    if is_valid.all():
        return labels
    note = f"Left out {np.count_nonzero(~is_valid):,} labelled pixels that lie on no-data."
    return labels.exclude(~is_valid, note)


def _mask_fill(cube: Cube, infers_border: bool = True) -> Cube:
    return mask_format_1_fill(cube) if uses_format_1_rules() else mask_fill(cube, infers_border)


def _create_band_config(cube: Cube, dropped: tuple[int, ...], level: float) -> BandConfig:
    sample, has_groups = read_sample(cube), len(set(cube.band_groups or ())) > 1
    bands = BandConfig(
        count=cube.shape[2],
        dropped=dropped,
        wavelengths=cube.wavelengths,
        level=level,
        names=tuple(name[:MAX_NAME_LENGTH] for name in cube.band_names) if cube.band_names else None,
        groups=cube.band_groups if has_groups else None,
        distribution=BandDistribution.from_sample(sample),
    )
    if not (has_groups or cube.wavelengths):
        return bands
    pixels = Spectra(cube, bands).interpolate_acquisitions(sample[:, bands.kept_indices])
    return bands.model_copy(update={"factor_model": FactorModel.fit(pixels)})


def _start_fingerprint(cube: Cube) -> "hashlib._Hash":
    return hashlib.sha256(repr(tuple(map(int, cube.shape))).encode())


def _read_strips(cube: Cube) -> Iterator[tuple[Window, FloatArray]]:
    """Yields each strip's window and its pixels (N, bands)."""
    for strip in track_progress(split_into_tiles(cube.shape, *get_strip_size(cube.shape)), "Reading"):
        yield strip, cube[strip].reshape(-1, cube.shape[2])
