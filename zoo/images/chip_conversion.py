"""Converting a dataset's images to a model's input channels, with the model's stored bands and scale."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import torch
from PIL import Image
from torch import Tensor

from zoo.core.errors import ZooError
from zoo.core.images.chip import RGB_BANDS, BandSet, Chip, ChipConfig, ChipFormat
from zoo.core.images.chip_bands import find_visible_bands, match_bands, resolve_selection
from zoo.core.images.chip_levels import estimate_default_levels, has_same_units
from zoo.images.dataset import ImageDataset, ImageDomain, LoadedImage
from zoo.images.preprocessing import BandScaling
from zoo.models.notes import log_notes

CONVERSION_VERSION = 1
"""Part of the cache key of every converted image. Increment it if the same settings give other channels."""
DEFAULT_SCALE_NOTE = (
    "The model has no radiometric scale for images like {}, so they get a default one. For a scale that suits the "
    "whole dataset, fit with such images as the target."
)


def convert_domain(domain: ImageDomain, config: ChipConfig | None) -> ImageDomain:
    """A model without `config` reads each image as `read_image` does, unless bands are selected."""
    if config is None and not domain.band_selection:
        return domain
    converter = ChipConverter(config or ChipConfig(), domain.band_selection)
    return replace(domain, images=converter.convert_dataset(domain.images))


@dataclass(eq=False)
class ChipConverter:
    config: ChipConfig
    selection: Sequence[int | str] = ()
    _matches: dict[BandSet, list[tuple[ChipFormat, tuple[int, ...]]]] = field(default_factory=dict, init=False)
    _has_logged_note: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        settings = f"{CONVERSION_VERSION} {self.config.formats} {list(self.selection)}"
        self._settings_digest = hashlib.sha256(settings.encode()).digest()
        rgb_format = next((item for item in self.config.formats if item.bands == RGB_BANDS), None)
        is_identity = self.config.channel_count == 3 and (rgb_format is None or rgb_format.is_plain_rgb)
        self._keeps_plain_images = is_identity and not self.selection

    def convert_dataset(self, images: ImageDataset) -> ImageDataset:
        return ImageDataset(images.names, lambda index: self._convert_image(images.load(index), images.names[index]))

    def find_format(self, chip: Chip, name: str) -> ChipFormat | None:
        """Returns the first stored format that has the bands and units of `chip`, with the indices of `chip`."""
        if chip.bands not in self._matches:
            self._matches[chip.bands] = self._match_formats(chip.bands, name)
        for stored, indices in self._matches[chip.bands]:
            if has_same_units(chip.values[list(indices[:3])], chip.bands.data_type, stored):
                return stored.model_copy(update={"bands": chip.bands, "indices": indices})
        return None

    def create_default_format(self, chip: Chip, name: str) -> ChipFormat:
        """Returns the format of a `chip` that no stored one fits. Only a model of three channels has one."""
        if self.config.channel_count > 3:
            raise self._create_mismatch_error(chip, name)
        selection = self._select_bands(chip.bands, name)
        selection = selection if self.selection else tuple(i for i in selection if i not in chip.mask_bands)
        indices = find_composite_bands(chip.bands, selection, bool(self.selection))
        if indices is None:
            raise create_unknown_colours_error(name, chip.bands)
        black, white = estimate_default_levels(chip.values[list(indices)], chip.bands.data_type, len(chip.bands) > 4)
        return ChipFormat(bands=chip.bands, selection=selection, indices=indices, black=black, white=white)

    def _select_format(self, chip: Chip, name: str) -> ChipFormat:
        if chip_format := self.find_format(chip, name):
            return chip_format
        chip_format = self.create_default_format(chip, name)
        if chip.bands.data_type != "uint8" and not self._has_logged_note:
            self._has_logged_note = True
            log_notes([DEFAULT_SCALE_NOTE.format(name)])
        return chip_format

    def _convert_image(self, image: LoadedImage, name: str) -> LoadedImage:
        if image.is_plain and self._keeps_plain_images:
            return image

        def read_channels() -> Tensor:
            chip = image.load_chip()
            channels: Tensor = BandScaling(self._select_format(chip, name))(torch.from_numpy(chip.values)[None])
            return channels[0]

        cache_key = hashlib.sha256(image.digest + self._settings_digest).digest()
        return LoadedImage(
            image.digest, lambda: convert_channels_to_rgb(read_channels()), image.read_chip, read_channels, cache_key
        )

    def _select_bands(self, bands: BandSet, name: str) -> tuple[int, ...]:
        return resolve_selection(bands, self.selection, name) if self.selection else tuple(range(len(bands)))

    def _match_formats(self, bands: BandSet, name: str) -> list[tuple[ChipFormat, tuple[int, ...]]]:
        """An image may hold a format's whole file, its selection, or only the bands that the model reads."""
        selection, results = self._select_bands(bands, name), []
        visible = find_visible_bands(bands, selection) or ()
        formats = sorted(
            self.config.formats, key=lambda item: (item.bands != bands, item.bands.data_type != bands.data_type)
        )
        for stored in formats:
            for reference_indices in (stored.selection, range(len(stored.bands)), list(dict.fromkeys(stored.indices))):
                matches = match_bands(stored.bands, reference_indices, bands, selection)
                if matches.keys() >= set(stored.indices):
                    indices = tuple(matches[index] for index in stored.indices)
                    is_reordered = self.selection and set(visible) == set(indices[:3])
                    results.append((stored, visible + indices[3:] if is_reordered else indices))
                    break
        return results

    def _create_mismatch_error(self, chip: Chip, name: str) -> ZooError:
        if matches := self._matches[chip.bands]:
            stored = matches[0][0]
            return ZooError(
                f"The values of {name} are not in the model's units, which run from {stored.black[0]:g} to "
                f"{stored.white[0]:g} in its first channel. Convert them, or fit with such images as the target."
            )
        stored, selection = self.config.formats[0], self._select_bands(chip.bands, name)
        return ZooError(
            f"{name} does not have the model's bands. It supplies "
            f"{chip.bands.format_bands(selection)}, and the model reads "
            f"{stored.bands.format_bands([index for index in stored.selection if index in stored.indices])}. "
            "Select those with --bands (Folder.bands), or fit a model to the bands that the images have."
        )


def find_composite_bands(bands: BandSet, selection: Sequence[int], is_explicit: bool) -> tuple[int, ...] | None:
    """Returns the visible bands. If they are unknown, it returns the first that the user listed, or all of up to 3."""
    if visible := find_visible_bands(bands, selection):
        return visible
    return tuple(list(selection) * 3)[:3] if is_explicit or len(selection) <= 3 else None


def create_unknown_colours_error(name: str, bands: BandSet) -> ZooError:
    return ZooError(
        f"{name} has {len(bands)} bands, and no name or wavelength identifies red, green and blue among them. "
        "List those three with --bands (Folder.bands), as in --bands 3,2,1. For a source of other bands than "
        "the target's, give --bands for the target and each source in order, with `none` to skip one."
    )


def convert_channels_to_rgb(channels: Tensor) -> Image.Image:
    return Image.fromarray((channels[:3] * 255).round().byte().permute(1, 2, 0).contiguous().numpy())
