"""Estimating the values that map to black and to white, from the pixels of a whole dataset."""

import math
from collections.abc import Sequence

import numpy as np

from zoo.core.images.chip import ChipFormat, DataType
from zoo.core.raster.bands import compute_value_level
from zoo.core.raster.cube import FloatArray

PERCENTILES = (0.5, 99.5)
"""Within the extremes, so that a few specular highlights do not darken every image."""
REFLECTANCE_GAINS = (1.0, 1e4, 1e-4)
"""Between reflectance as a fraction and as an integer."""
MAX_SATURATED_FRACTION = 0.1
MAX_BRIGHTNESS_RATIO = 6
"""Datasets whose levels differ by less are taken to have the same units."""

type Levels = tuple[tuple[float, ...], tuple[float, ...]]
"""The black and the white level of each channel."""


def estimate_levels(pixels: FloatArray, data_type: DataType, is_true_colour: bool) -> Levels:
    """Returns the levels of `pixels` (channels, N). True-colour channels share theirs, which preserves hue."""
    ranges = [_estimate_range(values, data_type) for values in pixels]
    if is_true_colour:
        ranges[:3] = [_estimate_range(pixels[:3], data_type)] * 3
    black, white = zip(*ranges, strict=True)
    return black, white


def estimate_shared_levels(samples: Sequence[tuple[FloatArray, DataType]], is_true_colour: bool) -> list[Levels]:
    """Returns the levels of the first of `samples` in the units of each, so that their values are comparable.

    Another sample takes part in the estimate only if it would otherwise saturate.
    """
    (pixels, data_type), *others = samples
    gains = [_estimate_gain(samples[0], sample) for sample in others]
    black, white = estimate_levels(pixels, data_type, is_true_colour)
    for (other_pixels, _), gain in zip(others, gains, strict=True):
        if (other_pixels / gain > np.array(white)[:, None]).mean(axis=1).max() > MAX_SATURATED_FRACTION:
            other_white = estimate_levels(other_pixels, "float", is_true_colour)[1]
            white = tuple(max(level, other / gain) for level, other in zip(white, other_white, strict=True))
    return [(tuple(gain * level for level in black), tuple(gain * level for level in white)) for gain in (1, *gains)]


def estimate_default_levels(pixels: FloatArray, data_type: DataType, is_multispectral: bool) -> Levels:
    """Returns levels for one image (3, N), which are fixed for usual data so that a dark image stays dark."""
    black, white = _estimate_range(pixels, data_type)
    if black == 0 and white > 255:
        white = max(white, 4095)
    elif black == 0 and white <= 1:
        white = 0.4096 if is_multispectral and white < 1 else 1
    return (black,) * 3, (white,) * 3


def has_same_units(pixels: FloatArray, data_type: DataType, chip_format: ChipFormat) -> bool:
    """Returns False if the first three channels `pixels` of one image cannot be in the units of `chip_format`."""
    magnitudes = np.abs(pixels[~np.isnan(pixels)])
    peak, white = magnitudes.max(initial=0), np.abs([*chip_format.black[:3], *chip_format.white[:3]]).max()
    if "uint8" in (data_type, chip_format.bands.data_type):
        return data_type == chip_format.bands.data_type or bool(1 < peak <= 255 and 1 < white <= 255)
    is_fraction = peak < 2 and (magnitudes % 1).any()
    return not (is_fraction and white >= 255) and not (peak and np.median(magnitudes) > 64 * white)


def _estimate_gain(reference: tuple[FloatArray, DataType], sample: tuple[FloatArray, DataType]) -> float:
    """Returns 1 or a usual reflectance factor if the brightness allows it, or else the ratio of the brightness."""
    ratio = compute_value_level(sample[0]) / compute_value_level(reference[0])
    if "uint8" in (reference[1], sample[1]):
        return 1 if reference[1] == sample[1] else ratio
    matches = (gain for gain in REFLECTANCE_GAINS if 1 / MAX_BRIGHTNESS_RATIO < ratio / gain < MAX_BRIGHTNESS_RATIO)
    return next(matches, ratio)


def _estimate_range(values: FloatArray, data_type: DataType) -> tuple[float, float]:
    """White is a power of two where black is 0, so that it seldom depends on which images were sampled."""
    if data_type == "uint8":
        return 0, 255
    values = values[~np.isnan(values)]
    is_integral = not (values % 1).any()
    if is_integral and values.any() and not (values % 257).any() and values.min() >= 0:  # 8 bits, scaled to 16.
        return 0, 65535
    values = values[(values != 0) & ~np.isin(values, (-32768, -9999, 32767, 65535))]  # Undeclared fill values.
    if not values.size:
        return 0, 255 if data_type == "integer" else 1
    low, high = map(float, np.percentile(values, PERCENTILES))
    if low < -abs(high) / 4:  # Decibels or an index, and not reflectance with some noise below 0.
        return low, max(high, low + 1e-6 * abs(low))
    white = 2.0 ** math.ceil(math.log2(high))
    if is_integral and (high > 1 or data_type == "integer"):
        return 0, max(255, white - 1)
    is_8_bit_fraction = white < 1 and np.allclose(values * 255, (values * 255).round(), atol=1e-3)
    return 0, 1 if is_8_bit_fraction else white
