"""Reading an image that is in memory: a PIL image, an array or a tensor."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from zoo.core.errors import ZooError
from zoo.core.images.chip import COLOUR_NAMES, BandSet, Chip, get_data_type, is_mask_band

MAX_8_BIT_VALUE = 258
"""Above 255, because bicubic resizing overshoots."""


def to_band_array(image: Any) -> NDArray[Any]:
    """Returns `image` as (bands, H, W). A tensor has its bands first, and an array wherever its shape implies."""
    if isinstance(image, Image.Image) and image.mode not in ("I", "I;16", "I;16B", "F"):
        return np.asarray(image.convert("RGB")).transpose(2, 0, 1)
    values = np.asarray(image.numpy(force=True) if isinstance(image, Tensor) else image)
    if values.ndim not in (2, 3) or values.dtype.kind not in "biuf" or not values.size:
        raise ZooError(f"An image must be a path, a PIL image, or an array of 2 or 3 axes; got shape {values.shape}.")
    if values.ndim == 2:
        return values[None]
    first, middle, last = values.shape
    if first in (1, 3, 4) or last in (1, 3, 4):
        has_bands_first = first in (1, 3, 4) and (isinstance(image, Tensor) or last > 4)
    else:
        has_bands_first = isinstance(image, Tensor) or (first != middle and (middle == last or first < last))
    return values if has_bands_first else values.transpose(2, 0, 1)


def is_plain_array(values: NDArray[Any]) -> bool:
    """Returns whether `convert_to_rgb` keeps all the bands and the range of `values` (bands, H, W)."""
    is_16_bit = values.dtype.kind in "iu" and values.dtype.itemsize == 2
    return len(values) in (1, 3) and not is_16_bit and not values.max() > MAX_8_BIT_VALUE


def has_8_bit_range(values: NDArray[Any]) -> bool:
    return len(values) in (1, 3, 4) and bool(values.min() >= 0 and values.max() <= MAX_8_BIT_VALUE)


def convert_to_rgb(values: NDArray[Any]) -> Image.Image:
    """Returns the grey, RGB or RGBA `values` (bands, H, W), from 0 to 1 or from 0 to 255, as an 8-bit image."""
    if len(values) not in (1, 3, 4):
        raise ZooError(f"This model reads grey or RGB arrays; got {len(values)} bands. Give red, green and blue.")
    values = values[:3]
    if values.dtype.kind == "f":
        values = (values * 255 if values.max() <= 1.01 else values).round()
    if not has_8_bit_range(values):
        raise ZooError(
            "An image's values must lie in 0 to 1, or 0 to 255. Remove Normalize from the dataset's transform: "
            "each backbone applies its own."
        )
    return Image.fromarray(
        np.broadcast_to(values.clip(0, 255), (3, *values.shape[1:])).transpose(1, 2, 0).astype(np.uint8)
    )


def create_chip(values: NDArray[Any]) -> Chip:
    """Three or four bands are taken to be red, green and blue, followed by alpha or another band."""
    names = (*COLOUR_NAMES, "")[: len(values)] if len(values) in (3, 4) else None
    mask_bands = (3,) if len(values) == 4 and is_mask_band(values[3]) else ()
    floats = np.where(np.isfinite(values), values, np.nan).astype(np.float32, order="C")
    return Chip(floats, BandSet.create(len(values), get_data_type(values.dtype), names), mask_bands)
