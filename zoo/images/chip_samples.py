"""Sampling the pixels of each domain, and finding the bands that all domains have."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from zoo.core.images.chip import RGB_BANDS, BandSet, Chip
from zoo.core.images.chip_bands import find_visible_bands, match_bands, resolve_selection
from zoo.core.raster.cube import FloatArray
from zoo.core.threads import map_in_threads
from zoo.images.chip_conversion import (
    create_unknown_colours_error,
    find_composite_bands,
)
from zoo.images.dataset import ImageDomain

PROBE_COUNT = 64
"""A dataset is taken to be 8-bit RGB if this many evenly spaced images are."""
SAMPLED_IMAGES, SAMPLED_PIXELS = 256, 509
"""The pixel count is prime, so that the sample does not follow an image's columns."""


@dataclass(frozen=True, eq=False)
class ChipSample:
    """Pixels from the images of one domain that declare the same bands."""

    domain: ImageDomain
    bands: BandSet
    pixels: FloatArray
    """(bands, N)."""
    selection: tuple[int, ...]
    is_explicit: bool
    """Whether the user gave `selection`."""


def sample_domain(domain: ImageDomain) -> list[ChipSample]:
    """Samples the images in digest order, so that the result does not depend on their names."""
    images = domain.images
    probes = range(0, len(images), -(-len(images) // PROBE_COUNT))
    if not domain.band_selection and all(map_in_threads(lambda index: images.load(index).is_plain, probes)):
        return [ChipSample(domain, RGB_BANDS, np.zeros((3, 0), np.float32), (0, 1, 2), False)]

    def read_pixels(index: int) -> Chip:
        chip = images.load(index).load_chip()
        pixels = chip.values.reshape(len(chip.bands), -1)
        return replace(chip, values=pixels[:, np.linspace(0, pixels.shape[1] - 1, SAMPLED_PIXELS, dtype=int)])

    digests = list(map_in_threads(lambda index: images.load(index).digest, range(len(images))))
    chips_by_bands = defaultdict[BandSet, list[Chip]](list)
    for chip in map_in_threads(read_pixels, sorted(range(len(images)), key=digests.__getitem__)[:SAMPLED_IMAGES]):
        chips_by_bands[chip.bands].append(chip)
    samples = []
    for bands, chips in chips_by_bands.items():
        data_bands = tuple(i for i in range(len(bands)) if not all(i in chip.mask_bands for chip in chips))
        selection = resolve_selection(bands, domain.band_selection, domain.name)
        pixels = np.concatenate([chip.values for chip in chips], axis=1)
        samples.append(ChipSample(domain, bands, pixels, selection or data_bands, bool(selection)))
    return samples


def share_selections(samples: list[ChipSample]) -> list[ChipSample]:
    """Applies a selection to the samples that have none and whose files declare the same bands, other than RGB."""
    selections = {(item.bands.names, item.bands.wavelengths): item.selection for item in samples if item.is_explicit}
    return [
        replace(item, selection=selections[key], is_explicit=True)
        if (key := (item.bands.names, item.bands.wavelengths)) in selections
        and not (item.is_explicit or item.bands == RGB_BANDS)
        else item
        for item in samples
    ]


def select_channels(samples: Sequence[ChipSample]) -> list[tuple[int, ...]]:
    """Returns each sample's band indices: three for the backbone, followed by the other bands that all have."""
    first = samples[0]
    mappings = [match_bands(first.bands, first.selection, sample.bands, sample.selection) for sample in samples]
    for sample, mapping in zip(samples, mappings, strict=True):
        is_paired = first.is_explicit and sample.is_explicit and len(sample.selection) == len(first.selection)
        if is_paired and len(mapping) < len(first.selection):
            mapping.update(zip(first.selection, sample.selection, strict=True))
    # For each shared band, its index in each sample.
    shared = [tuple(mapping[i] for mapping in mappings) for i in first.selection if all(i in item for item in mappings)]
    composites = _select_composites(samples, shared)
    extras = [band for band in shared if not any(i in composite for i, composite in zip(band, composites, strict=True))]
    return [(*composite, *(band[position] for band in extras)) for position, composite in enumerate(composites)]


def _select_composites(samples: Sequence[ChipSample], shared: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
    visible = [find_visible_bands(sample.bands, sample.selection) or () for sample in samples]
    if all(visible):
        return visible
    composites = [find_composite_bands(item.bands, item.selection, item.is_explicit) or () for item in samples]
    for position, composite in (*enumerate(visible), *enumerate(composites)):
        shared_by_index = {band[position]: band for band in shared}
        if composite and shared_by_index.keys() >= set(composite):
            return list(zip(*map(shared_by_index.__getitem__, composite), strict=True))
    if all(composites):
        return composites
    if len(shared) >= 3:
        return list(zip(*shared[:3], strict=True))
    unknown = samples[composites.index(())]
    raise create_unknown_colours_error(unknown.domain.name, unknown.bands)
