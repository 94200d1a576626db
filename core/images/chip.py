"""An image with its own bands and values, and the stored rules that convert it to a model's input channels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from zoo.core import limits
from zoo.core.config import Config
from zoo.core.io.layer_names import normalise_band_token
from zoo.core.raster.bands import MAX_NAME_LENGTH
from zoo.core.raster.cube import FloatArray

COLOUR_NAMES = ("red", "green", "blue")
MAX_LISTED_BANDS = 16

type DataType = Literal["uint8", "integer", "float"]


class BandSet(Config):
    """What a file declares about its bands."""

    data_type: DataType
    names: Annotated[
        tuple[Annotated[str, Field(max_length=MAX_NAME_LENGTH)], ...], Field(min_length=1, max_length=limits.MAX_BANDS)
    ]
    """Normalised names such as "B2" and "nir", with "" for a band without one."""
    wavelengths: tuple[float | None, ...]
    """Band centres in nanometres."""

    @classmethod
    def create(
        cls,
        count: int,
        data_type: DataType,
        names: Sequence[str] | None = None,
        wavelengths: Sequence[float | None] | None = None,
    ) -> Self:
        limits.check_limit(count, limits.MAX_BANDS, "Bands in an image", "Check its axis order, or remove bands.")
        tokens = tuple(normalise_band_token(name)[:MAX_NAME_LENGTH] for name in names or [""] * count)
        return cls(data_type=data_type, names=tokens, wavelengths=tuple(wavelengths or [None] * count))

    def __len__(self) -> int:
        return len(self.names)

    def format_bands(self, indices: Sequence[int]) -> str:
        """Returns the name of each band at `indices`, or else its wavelength, or else its number."""
        labels = [
            self.names[index] or (f"{centre:.0f} nm" if (centre := self.wavelengths[index]) else str(index + 1))
            for index in indices[:MAX_LISTED_BANDS]
        ]
        return ", ".join(labels) + (f" and {len(indices) - len(labels)} more" if len(indices) > len(labels) else "")


RGB_BANDS = BandSet.model_construct(data_type="uint8", names=COLOUR_NAMES, wavelengths=(None,) * 3)


@dataclass(frozen=True, eq=False)
class Chip:
    values: FloatArray
    """(bands, H, W), in the file's units, with NaN for no-data."""
    bands: BandSet
    mask_bands: tuple[int, ...] = ()
    """The bands that are marked as alpha, and are transparent or opaque nearly everywhere in this chip."""


class ChipFormat(Config):
    """How the images of one sensor become input channels: channel = (band − black) / (white − black), in [0, 1]."""

    bands: BandSet
    selection: tuple[NonNegativeInt, ...]
    """The zero-based indices of the bands that the user selected, or else of all bands."""
    indices: Annotated[tuple[NonNegativeInt, ...], Field(min_length=3, max_length=limits.MAX_BANDS + 2)]
    """The band of each channel. The first three channels are the red, green and blue that a backbone reads."""
    black: tuple[float, ...]
    white: tuple[float, ...]

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if (
            len(self.bands.wavelengths) != len(self.bands)
            or not set(self.indices) <= set(self.selection) <= set(range(len(self.bands)))
            or not len(self.indices) == len(self.black) == len(self.white)
            or any(white <= black for black, white in zip(self.black, self.white, strict=True))
        ):
            raise ValueError(f"the indices and levels do not fit the band count of {len(self.bands)}")
        return self

    @property
    def is_plain_rgb(self) -> bool:
        """Whether the channels are the first three bands of an 8-bit image, unchanged."""
        levels = set(self.black), set(self.white)
        return self.bands.data_type == "uint8" and self.indices == (0, 1, 2) and levels == ({0}, {255})


class ChipConfig(Config):
    """The bands and the radiometric scale of an image model."""

    formats: tuple[ChipFormat, ...] = ()
    """The target's and then the sources'. Empty if all their images were 8-bit RGB."""
    periods: Annotated[tuple[PositiveFloat, ...], Field(max_length=16)] = ()
    """Above three channels, the periods of the sines and cosines of the band statistics, which are logarithms."""

    @model_validator(mode="after")
    def _check_channel_counts(self) -> Self:
        if len({len(chip_format.indices) for chip_format in self.formats}) > 1:
            raise ValueError("all formats must have the same number of indices")
        return self

    @property
    def channel_count(self) -> int:
        return len(self.formats[0].indices) if self.formats else 3


def get_data_type(dtype: np.dtype[Any]) -> DataType:
    return "float" if dtype.kind == "f" else "uint8" if dtype == np.uint8 else "integer"


def is_mask_band(values: NDArray[Any]) -> bool:
    """GDAL marks any fourth 8-bit band as alpha, even a near-infrared one, so only the values identify a mask."""
    opaque_values = (1, 255) if values.dtype.kind == "f" else (255, 32767, 65535)
    return bool(np.isin(values, (0, *opaque_values)).mean() > 0.9)
