"""Matching a scene's bands to a model's, by wavelength, else by name, else by position."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from zoo.core.errors import ZooError
from zoo.core.raster.band_groups import TERRAIN_NAME_PATTERN
from zoo.core.raster.bands import MAX_NAME_LENGTH, BandConfig
from zoo.core.raster.cube import Cube, IntArray

WAVELENGTH_TOLERANCE_NM = 10
SAME_CODE_TOLERANCE_NM = 25
"""Satellites of one series differ: B12 is at 2202 nm on Sentinel-2A, and at 2186 nm on 2B."""
BAND_CODE_PATTERN = re.compile(r"(?<![a-z0-9])b(?:and)?0*(\d{1,3}a?)(?![a-z0-9])")
GENERIC_NAME_PATTERN = re.compile(r"(band|layer|channel|lyr)?[ _.:-]*\d{0,4}|gr[ae]y|undefined")
MAX_LISTED_BANDS = 6

# The cost of pairing two bands, by the evidence that they are the same band.
SAME_NAME, SAME_WAVELENGTH, SAME_CODE, UNKNOWN, OTHER_WAVELENGTH = 0, 1, 2, 8, 100


class BandMismatchError(ZooError):
    def __init__(self, cube: Cube, reason: str, remedy: str = "Use a scene with the same bands") -> None:
        super().__init__(
            f"{cube.name} does not have the model's bands: {reason}. {remedy}, or label a few pixels of this scene "
            "and fit to it, starting from this model with --pretrained."
        )
        self.reason = reason


@dataclass(frozen=True, eq=False)
class _BandTable:
    """One entry per band. An unknown wavelength is NaN, and an unknown name or code is empty."""

    wavelengths: NDArray[np.float64]
    names: NDArray[np.str_]
    codes: NDArray[np.str_]
    """The band code in the name, such as "b2" for "T33TVM_20170101_B02_10m", or else the whole name."""
    groups: IntArray
    labels: list[str]

    @classmethod
    def create(
        cls,
        count: int,
        wavelengths: Sequence[float | None] | None,
        names: Sequence[str] | None,
        groups: Sequence[int] | None,
    ) -> Self:
        centres = np.array(wavelengths or [None] * count, float)
        names = [name[:MAX_NAME_LENGTH] for name in names or [""] * count]
        keys = [name.strip().casefold() for name in names]
        codes = [
            "" if GENERIC_NAME_PATTERN.fullmatch(key) else f"b{m[1]}" if (m := BAND_CODE_PATTERN.search(key)) else key
            for key in keys
        ]
        labels = [
            (repr(name) if name else f"band {band + 1}") + (f" at {centre:.0f} nm" if centre > 0 else "")
            for band, (name, centre) in enumerate(zip(names, centres, strict=True))
        ]
        return cls(centres, np.array(keys), np.array(codes), np.array(groups or [0] * count), labels)

    def format_bands(self, bands: Sequence[int] | IntArray) -> str:
        listed = ", ".join(self.labels[band] for band in bands[:MAX_LISTED_BANDS])
        return listed + (f" and {len(bands) - MAX_LISTED_BANDS} more" if len(bands) > MAX_LISTED_BANDS else "")


def match_bands(bands: BandConfig, cube: Cube, checks_names: bool = True) -> list[int | None]:
    """Returns the index in `cube` of each of the model's bands, or None for a dropped band that `cube` lacks.

    Raises `BandMismatchError` if a kept band is missing or ambiguous. Without `checks_names`, bands whose names
    contradict each other are paired by position.
    """
    model = _BandTable.create(bands.count, bands.wavelengths, bands.names, bands.groups)
    scene = _BandTable.create(cube.shape[2], cube.wavelengths, cube.band_names, cube.band_groups)
    has_same_count, kept_indices = bands.count == cube.shape[2], np.array(bands.kept_indices)
    count_reason = f"it has {cube.shape[2]} bands, and the model was fitted to {bands.count}"
    if cube.shape[2] < len(kept_indices) or (bands.is_format_1 and not has_same_count):
        raise BandMismatchError(cube, count_reason)
    costs = _compute_costs(model, scene)
    if not has_same_count:
        costs[list(bands.dropped)] = np.where(costs[list(bands.dropped)] < UNKNOWN, UNKNOWN - 1, UNKNOWN)
    indices = np.arange(bands.count) if bands.is_format_1 else _assign_bands(costs, model, scene, kept_indices)
    pair_costs = np.where(indices < 0, UNKNOWN, costs[np.arange(bands.count), indices])

    if has_same_count and (pair_costs[kept_indices] == OTHER_WAVELENGTH).any():
        difference = np.nanmax(np.abs(model.wavelengths - scene.wavelengths)[kept_indices])
        missing = model.format_bands(kept_indices[pair_costs[kept_indices] == OTHER_WAVELENGTH])
        reason = f"its band centres differ from the model's by up to {difference:.0f} nm, so none matches {missing}"
        raise BandMismatchError(cube, reason)
    unmatched = kept_indices[pair_costs[kept_indices] >= UNKNOWN]
    if not has_same_count:
        if len(unmatched):
            reason = f"{count_reason}. No name or wavelength matches {model.format_bands(unmatched)}"
            raise BandMismatchError(cube, reason, "Select the model's bands with --bands (Scene.bands)")
        if len(repeated := _find_repeated_bands(costs, indices, kept_indices, scene)):
            reason = f"{count_reason}. Several of them match {model.format_bands(repeated)}"
            raise BandMismatchError(cube, reason, "Select the model's bands with --bands (Scene.bands)")
        return [int(index) if cost < UNKNOWN else None for index, cost in zip(indices, pair_costs, strict=True)]
    if checks_names and len(renamed := _find_name_conflicts(unmatched, indices, pair_costs < UNKNOWN, model, scene)):
        reason = f"it has {scene.format_bands(indices[renamed])} where the model reads {model.format_bands(renamed)}"
        remedy = (
            "If only the names differ, pass --no-check-values (Scene.check_values=False). Otherwise use those bands"
        )
        raise BandMismatchError(cube, reason, remedy)
    return list(map(int, indices))


def _compute_costs(model: _BandTable, scene: _BandTable) -> NDArray[np.int8]:
    """Returns (model bands, scene bands). Generic names, such as "Band 2", count only as a complete permutation."""
    is_permutation = sorted(model.names) == sorted(scene.names)
    has_same_code = _compare_strings(model.codes, scene.codes)
    has_same_name = _compare_strings(model.names, scene.names) & (has_same_code | is_permutation)
    distances = np.abs(model.wavelengths[:, None] - scene.wavelengths)
    costs = np.full(distances.shape, UNKNOWN, np.int8)
    costs[has_same_code] = SAME_CODE
    costs[distances <= WAVELENGTH_TOLERANCE_NM] = SAME_WAVELENGTH
    costs[has_same_name] = SAME_NAME
    costs[(distances > WAVELENGTH_TOLERANCE_NM) & ~has_same_code | (distances > SAME_CODE_TOLERANCE_NM)] = (
        OTHER_WAVELENGTH
    )
    return costs


def _compare_strings(first: NDArray[np.str_], second: NDArray[np.str_]) -> NDArray[np.bool_]:
    _, ids = np.unique(np.concatenate([first, second]), return_inverse=True)
    return np.asarray((ids[: len(first), None] == ids[len(first) :]) & (first != "")[:, None])


def _assign_bands(costs: NDArray[np.int8], model: _BandTable, scene: _BandTable, kept_indices: IntArray) -> IntArray:
    """Returns the scene band of each model band, or −1. Ties go by group, then wavelength, then position."""
    model_count, scene_count = costs.shape
    model_keys, scene_keys = _identify_groups(model.groups), _identify_groups(scene.groups)
    has_same_groups = sorted(model_keys) == sorted(scene_keys)
    is_aligned = model_count == scene_count and (not has_same_groups or (model_keys == scene_keys).all())
    if is_aligned and (costs.diagonal() == costs.min(axis=1))[kept_indices].all():
        return np.arange(model_count)

    from scipy.optimize import linear_sum_assignment

    offsets = np.subtract.outer(np.arange(model_count), np.arange(scene_count)) / max(costs.shape)
    distances = np.nan_to_num(np.subtract.outer(model.wavelengths, scene.wavelengths)) / SAME_CODE_TOLERANCE_NM
    totals = costs + 0.1 * np.square(distances).clip(max=1) + 1e-6 * np.square(offsets)
    if has_same_groups:
        totals += 0.2 * (model_keys[:, None] != scene_keys)
    indices = np.full(model_count, -1)
    rows, cols = linear_sum_assignment(totals)
    indices[rows] = cols
    return indices


def _identify_groups(groups: IntArray) -> IntArray:
    """Returns a key per band from its group's size and rank among groups of that size, as for "the second date"."""
    _, first_bands, inverse, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    ranks = ((sizes[:, None] == sizes) & (first_bands[:, None] > first_bands)).sum(axis=1)
    return np.asarray((sizes * len(groups) + ranks)[inverse])


def _find_repeated_bands(
    costs: NDArray[np.int8], indices: IntArray, kept_indices: IntArray, scene: _BandTable
) -> IntArray:
    """Returns the `kept_indices` that an unused scene band, other than a spectral neighbour, matches as well."""
    unused, used = np.setdiff1d(np.arange(costs.shape[1]), indices), indices[kept_indices, None]
    is_neighbour = (scene.groups[used] == scene.groups[unused]) & (
        np.abs(scene.wavelengths[used] - scene.wavelengths[unused]) > 0
    )
    is_equal_match = costs[np.ix_(kept_indices, unused)] <= costs[kept_indices[:, None], used]
    return kept_indices[(is_equal_match & ~is_neighbour).any(axis=1)]


def _find_name_conflicts(
    unmatched: IntArray, indices: IntArray, is_matched: NDArray[np.bool_], model: _BandTable, scene: _BandTable
) -> IntArray:
    """Returns the `unmatched` bands whose names differ although both scenes evidently use one naming scheme."""

    def has_conflict(band: int) -> bool:
        codes = model.codes[band], scene.codes[indices[band]]
        if not all(codes) or all(map(TERRAIN_NAME_PATTERN.search, codes)):
            return False
        if all(map(BAND_CODE_PATTERN.fullmatch, codes)):
            return any(map(BAND_CODE_PATTERN.fullmatch, model.codes[is_matched]))
        return bool(is_matched[model.groups == model.groups[band]].mean() >= 0.5)

    return np.array(list(filter(has_conflict, unmatched)), np.int64)
