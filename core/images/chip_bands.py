"""Identifying the bands of an image: those that the user lists, the visible ones, and those of another sensor."""

import re
from collections.abc import Sequence

import numpy as np

from zoo.core.errors import ZooError
from zoo.core.images.chip import COLOUR_NAMES, BandSet
from zoo.core.io.band_descriptions import parse_wavelengths
from zoo.core.io.layer_names import LayerName, normalise_band_token
from zoo.core.raster.band_matching import SAME_CODE_TOLERANCE_NM, WAVELENGTH_TOLERANCE_NM

COLOUR_RANGES_NM = ((620, 650, 690), (520, 555, 590), (450, 480, 515))
"""The minimum, preferred and maximum band centres of red, green and blue."""
SELECTION_TOLERANCE_NM = 50
SENTINEL_2_BAND_COUNTS = (12, 13)
"""Level 2A, and level 1C. Every common order starts with B1, B2, B3 and B4."""


def resolve_selection(bands: BandSet, selection: Sequence[int | str], image_name: str) -> tuple[int, ...]:
    """Returns the index of each item of `selection`: a number from 1, a name, or a wavelength such as "842nm"."""
    indices: list[int] = []
    for item in selection:
        if isinstance(item, int):
            index = item - 1 if 1 <= item <= len(bands) else None
        elif (token := normalise_band_token(item)) in bands.names:
            index = bands.names.index(token)
        elif token in COLOUR_NAMES and (visible := find_visible_bands(bands, range(len(bands)))):
            index = visible[COLOUR_NAMES.index(token)]
        else:
            (wavelength,) = parse_wavelengths([item]) or (None,)
            index = _find_nearest_band(bands, range(len(bands)), wavelength, SELECTION_TOLERANCE_NM)
        if index is None:
            is_described = any(bands.names) or any(bands.wavelengths)
            choices = f", or: {bands.format_bands(range(len(bands)))}" if is_described else ": they have no names"
            raise ZooError(
                f"{image_name} has no band {item!r}. For --bands (bands=...), give numbers from 1 to {len(bands)}"
                f"{choices}."
            )
        if index in indices:
            raise ZooError(f"bands selects band {index + 1} of {image_name} more than once. List each band once.")
        indices.append(index)
    return tuple(indices)


def find_visible_bands(bands: BandSet, selection: Sequence[int]) -> tuple[int, ...] | None:
    """Returns the indices of red, green and blue if all are identified and in `selection`."""
    if any(bands.wavelengths):
        candidates = (
            [index for index in selection if low <= (bands.wavelengths[index] or 0) <= high]
            for low, _, high in COLOUR_RANGES_NM
        )
        visible = [
            _find_nearest_band(bands, indices, centre, np.inf)
            for indices, (_, centre, _) in zip(candidates, COLOUR_RANGES_NM, strict=True)
        ]
        return None if None in visible else tuple(index for index in visible if index is not None)
    indices = _find_named_colours(bands)
    if not (indices and set(indices) <= set(selection)):
        return None
    # GDAL marks the first three bands as RGB by default, so the order that the user lists takes precedence.
    return tuple(index for index in selection if index < 3) if bands.names[:3] == COLOUR_NAMES else indices


def match_bands(
    reference: BandSet, reference_indices: Sequence[int], bands: BandSet, indices: Sequence[int]
) -> dict[int, int]:
    """Maps each of `reference_indices` to the one of `indices` that is the same band, if there is one.

    Bands match by wavelength, else by name. In lists of equal length, bands that cannot be compared match by position.
    """
    matches: dict[int, int] = {}
    for position, reference_index in enumerate(reference_indices):
        name, wavelength = reference.names[reference_index], reference.wavelengths[reference_index]
        unused = [index for index in indices if index not in matches.values()]
        same_name = [index for index in unused if name and bands.names[index] == name]
        candidates = [
            _find_nearest_band(bands, same_name, wavelength, SAME_CODE_TOLERANCE_NM),
            _find_nearest_band(bands, unused, wavelength, WAVELENGTH_TOLERANCE_NM),
            *(index for index in same_name if not (wavelength and bands.wavelengths[index])),
        ]
        if len(indices) == len(reference_indices) and (index := indices[position]) in unused:
            is_comparable = (name and bands.names[index]) or (wavelength and bands.wavelengths[index])
            candidates.append(None if is_comparable else index)
        if (match := next((index for index in candidates if index is not None), None)) is not None:
            matches[reference_index] = match
    return matches


def _find_nearest_band(
    bands: BandSet, indices: Sequence[int], wavelength: float | None, tolerance: float
) -> int | None:
    distances = {i: abs(centre - wavelength) for i in indices if wavelength and (centre := bands.wavelengths[i])}
    nearest = min(distances, key=distances.__getitem__, default=None)
    return nearest if nearest is not None and distances[nearest] <= tolerance else None


def _find_named_colours(bands: BandSet) -> tuple[int, ...] | None:
    """Recognises colour names, and the band codes of Sentinel-2 and Landsat."""
    tokens = [name if len(name) < 2 or name[0] == "B" else LayerName.parse(name).band for name in bands.names]
    numbers = {int(match[1]) for token in tokens if (match := re.fullmatch(r"B(\d+)A?", token))}
    conventions: list[Sequence[str]] = [COLOUR_NAMES, "rgb"]
    if {1, 5, 7} <= numbers <= {1, 2, 3, 4, 5, 7, 8}:  # Landsat 4, 5 and 7, whose band 6 is thermal.
        conventions.append(("B3", "B2", "B1"))
    elif max(numbers, default=0) <= 13 and (1 not in numbers or max(numbers) not in (3, 4, 5, 6, 8) or "B8A" in tokens):
        conventions.append(("B4", "B3", "B2"))
    for names in conventions:
        if set(names) <= set(tokens):
            return tuple(map(tokens.index, names))
    return (3, 2, 1) if not any(bands.names) and len(bands) in SENTINEL_2_BAND_COUNTS else None
