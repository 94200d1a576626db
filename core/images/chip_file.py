"""Reads all bands of an image file through GDAL, without converting their values."""

from io import BytesIO
from pathlib import Path

import numpy as np
from rasterio.enums import ColorInterp

from zoo.core import limits
from zoo.core.images.chip import BandSet, Chip, get_data_type, is_mask_band
from zoo.core.io.band_descriptions import parse_band_names, parse_wavelengths
from zoo.core.io.gdal import RGB_INTERPRETATIONS, open_dataset, read_wavelengths
from zoo.core.io.image_decoding import SIZE_LIMIT_HINT, orient_array
from zoo.core.io.location import wrap_read_errors
from zoo.core.io.variable import FILL_THRESHOLD

MAX_CHIP_VALUES = 4 * limits.MAX_IMAGE_PIXELS


def read_chip(path: Path, content: bytes) -> Chip:
    """Returns the image in `content`, with its scale, offset and orientation applied. `path` is for errors."""
    with wrap_read_errors(path, "an image"), open_dataset(BytesIO(content)) as dataset:
        value_count = dataset.count * dataset.height * dataset.width
        limits.check_limit(value_count, MAX_CHIP_VALUES, f"Values in {path}", SIZE_LIMIT_HINT)
        stored = dataset.read()
        descriptions = [description or "" for description in dataset.descriptions]
        wavelengths = read_wavelengths(dataset, list(dataset.indexes)) or parse_wavelengths(descriptions)
        colours, nodata = dataset.colorinterp, dataset.nodata
        scales, offsets = (np.array(items, np.float32)[:, None, None] for items in (dataset.scales, dataset.offsets))
    with np.errstate(over="ignore", invalid="ignore"):
        values = (np.abs(stored) if stored.dtype.kind == "c" else stored).astype(np.float32)
        values[~(np.abs(values) < FILL_THRESHOLD)] = np.nan
    if nodata is not None:
        is_missing = stored == nodata
        # In 8 bits, a shadow or a highlight can have the no-data value in a single band.
        values[np.broadcast_to(is_missing.all(0), values.shape) if stored.dtype == np.uint8 else is_missing] = np.nan
    is_scaled = bool((scales != 1).any() or offsets.any())
    marked_names = None if wavelengths else [colour.name if colour in RGB_INTERPRETATIONS else "" for colour in colours]
    bands = BandSet.create(
        len(values),
        "float" if is_scaled else get_data_type(stored.dtype),
        parse_band_names(descriptions) or marked_names,
        wavelengths,
    )
    mask_bands = [index for index, colour in enumerate(colours) if colour == ColorInterp.alpha]
    return Chip(
        orient_array(values * scales + offsets if is_scaled else values, content),
        bands,
        tuple(index for index in mask_bands if is_mask_band(stored[index])),
    )
