"""Choosing the bands and the radiometric scale of a model from its source and target images."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from zoo.core.images.chip import RGB_BANDS, Chip, ChipConfig, ChipFormat
from zoo.core.images.chip_bands import find_visible_bands
from zoo.core.images.chip_levels import estimate_shared_levels
from zoo.images.chip_conversion import (
    ChipConverter,
    convert_domain,
)
from zoo.images.chip_samples import ChipSample, sample_domain, select_channels, share_selections
from zoo.images.dataset import ImageDomain

STATISTIC_PERIODS = (4, 2, 1, 0.5)
"""With sines and cosines of a band's level, a linear head can select a class that lies between two others."""


class FittedDomains(NamedTuple):
    config: ChipConfig
    domains: list[ImageDomain]
    """With their images converted, and with notes on their bands."""


def fit_chip_config(
    sources: Sequence[ImageDomain], targets: Sequence[ImageDomain], pretrained: ChipConfig | None
) -> FittedDomains:
    """Returns the config for all bands that the domains share. A `pretrained` network determines the channel count."""
    domains = [*sources, *targets]
    samples = share_selections([sample for domain in domains for sample in sample_domain(domain)])
    if pretrained and (pretrained.channel_count > 3 or _can_read(pretrained, samples)):
        return FittedDomains(pretrained, [convert_domain(domain, pretrained) for domain in domains])
    if all(sample.bands == RGB_BANDS and not sample.is_explicit for sample in samples):
        return FittedDomains(ChipConfig(), [convert_domain(domain, ChipConfig()) for domain in domains])
    formats = fit_formats(samples, uses_extra_bands=pretrained is None)

    def create_config(first_domains: Sequence[ImageDomain]) -> ChipConfig:
        ordered = sorted(samples, key=lambda sample: sample.domain not in first_domains)
        return ChipConfig(
            formats=tuple(dict.fromkeys(formats[sample] for sample in ordered)), periods=STATISTIC_PERIODS
        )

    converted = []
    for domain in domains:
        notes = [_describe_format(sample, formats[sample]) for sample in samples if sample.domain is domain]
        domain_config = create_config([domain])
        converted.append(convert_domain(replace(domain, notes=(*domain.notes, *filter(None, notes))), domain_config))
    return FittedDomains(create_config(targets), converted)


def fit_formats(samples: Sequence[ChipSample], uses_extra_bands: bool) -> dict[ChipSample, ChipFormat]:
    """Samples of one sensor share a scale. With extra bands all do, because their statistics are compared."""
    groups = defaultdict[object, dict[ChipSample, tuple[int, ...]]](dict)
    for sample, indices in zip(samples, select_channels(samples), strict=True):
        indices, bands = indices if uses_extra_bands else indices[:3], sample.bands
        sensor = bands.names, bands.wavelengths, bands.data_type == "uint8", indices
        groups[sensor if len(indices) == 3 else None][sample] = indices
    formats = {}
    for group in groups.values():
        first, first_indices = next(iter(group.items()))
        is_true_colour = len(first.bands) == 3 or first_indices[:3] == find_visible_bands(first.bands, first.selection)
        pixels = [(sample.pixels[list(indices)], sample.bands.data_type) for sample, indices in group.items()]
        for sample, (black, white) in zip(group, estimate_shared_levels(pixels, is_true_colour), strict=True):
            formats[sample] = ChipFormat(
                bands=sample.bands, selection=sample.selection, indices=group[sample], black=black, white=white
            )
    return formats


def _can_read(config: ChipConfig, samples: Sequence[ChipSample]) -> bool:
    return all(
        ChipConverter(config, sample.domain.band_selection).find_format(
            Chip(sample.pixels, sample.bands), sample.domain.name
        )
        for sample in samples
        if sample.bands != RGB_BANDS
    )


def _describe_format(sample: ChipSample, chip_format: ChipFormat) -> str | None:
    """Returns a note on the bands and the scale, unless they are those of an ordinary image."""
    bands, indices = sample.bands, chip_format.indices
    unused = [index for index in sample.selection if index not in indices]
    if chip_format.is_plain_rgb and not unused:
        return None
    note = (
        f"Bands {bands.format_bands(indices[:3])} of {sample.domain.name} are read as red, green and blue, with "
        f"white at {', '.join(dict.fromkeys(f'{level:g}' for level in chip_format.white[:3]))}."
    )
    if not (sample.is_explicit or any(bands.names) or any(bands.wavelengths)) and len(bands) > 3:
        note += " The bands have no names, so that order is assumed: --bands sets it."
    if len(indices) > 3:
        note += f" The model also reads bands {bands.format_bands(indices[3:])}."
    if unused:
        note += f" Bands {bands.format_bands(unused)} are not used, as other images or the pretrained model lack them."
    return note
