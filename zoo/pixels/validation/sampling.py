"""Drawing a stratified random sample of a map's pixels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter

from zoo.core.errors import ZooError
from zoo.core.estimation import MIN_STRATUM_SIZE, allocate_sample
from zoo.core.raster.cube import IntArray
from zoo.core.raster.tiling import Window, expand_window
from zoo.pixels.validation.design import SampleDesign, Stratum
from zoo.pixels.validation.stored_map import NO_DATA, StoredMap

MAX_SAMPLE_SIZE, MAX_BUFFER = 20_000, 1000
MAX_DEFAULT_MIN_PER_CLASS = 50
MAX_UNASSESSED_FRACTION = 0.01
"""The largest fraction of a map's area that may lie in strata with too few points for an estimate."""
UNCLASSIFIED_NAME = "(unclassified)"


@dataclass(frozen=True)
class SampleOptions:
    count: int
    min_per_class: int | None
    buffer: int
    seed: int


def draw_design(
    stored_map: StoredMap, map_path: str, training_pixels: IntArray, options: SampleOptions
) -> SampleDesign:
    """Returns a sample whose strata are the map's classes. `training_pixels` (N, 2) has rows and columns."""
    summary, names = stored_map.summary, (*stored_map.legend.names, UNCLASSIFIED_NAME)
    candidates, excluded_area = _draw_candidates(stored_map, training_pixels, options)
    capacities = np.array([len(pixels) for pixels in candidates])
    _check_capacities(stored_map, capacities, options)
    sizes = allocate_sample(options.count, summary.areas, capacities, _get_min_per_class(capacities, options))
    return SampleDesign(
        map_path=map_path,
        map_digest=summary.digest,
        extent_digest=summary.extent_digest,
        legend=stored_map.legend,
        seed=options.seed,
        buffer=options.buffer,
        excluded_fraction=excluded_area / summary.areas.sum(),
        strata=tuple(
            Stratum(name=name, area=area, points=pixels[:size].tolist())
            for name, area, pixels, size in zip(names, summary.areas, candidates, sizes, strict=True)
        ),
    )


def _draw_candidates(
    stored_map: StoredMap, training_pixels: IntArray, options: SampleOptions
) -> tuple[list[IntArray], float]:
    """Returns up to `count` pixels (n, 2) of each stratum in the order drawn, and the area that `buffer` excludes.

    Each pixel gets the key Exp(1) / area, and the smallest keys are drawn. The probability of drawing a pixel is
    therefore proportional to its ground area, so strata can be weighted by area on a geographic grid too.
    """
    # The digest makes the samples of two similar maps independent, so that positions identify a design.
    rng = np.random.default_rng([options.seed, int(stored_map.summary.digest, 16)])
    stratum_count, excluded_area = stored_map.unclassified_index + 1, 0.0
    keys, pixels = [np.empty(0)] * stratum_count, [np.empty((0, 2), np.int64)] * stratum_count
    max_keys = np.array([*[np.inf] * stratum_count, -np.inf])  # `NO_DATA` selects the last one.
    for window, indices in stored_map.iterate_strips():
        areas = stored_map.pixel_areas[window] if stored_map.pixel_areas else np.broadcast_to(1.0, indices.shape)
        is_excluded = _find_buffered_pixels(training_pixels, options.buffer, window, stored_map.cube.shape)
        excluded_area += float(areas[is_excluded & (indices != NO_DATA)].sum())
        strip_keys = rng.standard_exponential(indices.shape) / areas
        rows, cols = np.nonzero((strip_keys < max_keys[indices]) & ~is_excluded)
        strata, strip_keys, rows = indices[rows, cols], strip_keys[rows, cols], rows + window[0].start
        for stratum in np.unique(strata):
            is_member = strata == stratum
            all_keys = np.concatenate([keys[stratum], strip_keys[is_member]])
            all_pixels = np.concatenate([pixels[stratum], np.column_stack([rows[is_member], cols[is_member]])])
            order = np.argsort(all_keys)[: options.count]
            keys[stratum], pixels[stratum] = all_keys[order], all_pixels[order]
            if len(order) == options.count:
                max_keys[stratum] = keys[stratum][-1]
    return pixels, excluded_area


def _find_buffered_pixels(pixels: IntArray, buffer: int, strip: Window, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """Returns a mask of the pixels of `strip` that are at most `buffer` rows and columns from one of `pixels`."""
    (rows, _), inner_window = expand_window(strip, buffer, shape)
    mask = np.zeros((rows.stop - rows.start, shape[1]), bool)
    if len(inside := pixels[(pixels[:, 0] >= rows.start) & (pixels[:, 0] < rows.stop)]):
        mask[inside[:, 0] - rows.start, inside[:, 1]] = True
        mask = maximum_filter(mask, 2 * buffer + 1)
    return mask[inner_window]


def _check_capacities(stored_map: StoredMap, capacities: IntArray, options: SampleOptions) -> None:
    areas, constraint = stored_map.summary.areas, f"more than {options.buffer} pixels from every training pixel"
    remedy = "Lower --buffer (buffer=...), or fit to fewer labels."
    if capacities.sum() < options.count:
        raise ZooError(
            f"{stored_map.path} has only {capacities.sum():,} pixels {constraint}, and count is {options.count:,}. "
            "Lower --count or --buffer (count=..., buffer=...)."
        )
    if (fraction := areas[capacities < MIN_STRATUM_SIZE].sum() / areas.sum()) > MAX_UNASSESSED_FRACTION:
        raise ZooError(f"Classes that cover {fraction:.1%} of {stored_map.path} have no pixels {constraint}. {remedy}")


def _get_min_per_class(capacities: IntArray, options: SampleOptions) -> int:
    """By default, the minimum is half of an equal allocation, up to `MAX_DEFAULT_MIN_PER_CLASS`."""
    default = min(options.count // (2 * int(np.count_nonzero(capacities))), MAX_DEFAULT_MIN_PER_CLASS)
    minimum = options.min_per_class or max(default, MIN_STRATUM_SIZE)
    if (required_count := np.minimum(capacities, minimum).sum()) > options.count:
        raise ZooError(
            f"{minimum} points in each class of the map need a count of {required_count:,}; got {options.count:,}. "
            f"Raise --count (count=...){', or lower --min-per-class' if options.min_per_class else ''}."
        )
    return minimum
