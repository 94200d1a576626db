"""Mapping a large raster with an image model, which classifies one square chip of it at a time."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from threading import Lock
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo.cards.config import ModelConfig
from zoo.core import limits
from zoo.core.errors import ZooError
from zoo.core.images.chip import BandSet, Chip, ChipConfig, ChipFormat, DataType
from zoo.core.images.chip_levels import estimate_levels
from zoo.core.memory import release_free_memory
from zoo.core.pixels.classmap import ClassMap
from zoo.core.pixels.predictions import PixelPredictions
from zoo.core.pixels.scene import Scene
from zoo.core.raster.cube import Cube, FloatArray
from zoo.core.raster.validity import ValidityMask, scan_raster
from zoo.images.chip_conversion import CONVERSION_VERSION, ChipConverter, convert_channels_to_rgb
from zoo.images.chip_grid import CellLayer, ChipGrid
from zoo.images.dataset import ImageDataset, LoadedImage
from zoo.images.inference import ClassifiedImages
from zoo.images.preprocessing import BandScaling
from zoo.models.notes import log_notes
from zoo.models.opening import CubeOpener

MAX_CHIP_VALUES = 4 * 2048**2


def map_raster(
    data: Any,
    config: ModelConfig,
    classify: Callable[[ImageDataset], ClassifiedImages],
    threshold: float,
    chip_size: int | None = None,
    chip_stride: int | None = None,
    probabilities: bool = False,
) -> ClassMap:
    """Returns the map of `data`, which is a raster's path, an array or a `Scene`, on the raster's own grid."""
    grid = ChipGrid.create(chip_size, chip_stride)
    if data is None:
        raise ZooError("chip_size maps a raster. Give one, as in predict('orthophoto.tif', chip_size=256).")
    scene = data if isinstance(data, Scene) else Scene(data)
    cube = CubeOpener().open_cube(replace(scene, bands=None))
    log_notes(cube.notes)
    grid_shape = _check_grid(cube, grid)
    mask, pixels = scan_raster(cube, detects_zero_border=scene.nodata is None)
    row_masks = (
        mask[slice(top, top + grid.stride), slice(None)].any(0) for top in range(0, cube.shape[0], grid.stride)
    )
    has_data = np.stack([np.logical_or.reduceat(row, np.arange(0, len(row), grid.stride)) for row in row_masks])
    if not has_data.any():
        raise ZooError(f"Every pixel of {cube.name} is no-data. Check its no-data value and any mask.")
    chip_format = _select_format(cube, pixels, ChipConverter(config.chips or ChipConfig(), scene.band_list))
    result = classify(_create_dataset(cube, mask, chip_format, grid, np.argwhere(has_data).tolist()))
    cell_probabilities, confidence = result.probabilities.numpy(), result.confidence.numpy()
    class_index = cell_probabilities.argmax(1).astype(np.float32)
    channels = PixelPredictions(class_index, confidence, class_index, np.ones_like(confidence)).to_channels()
    channels = np.hstack([channels, cell_probabilities]) if probabilities else channels[:, :2]
    cells = np.full((*grid_shape, channels.shape[1]), np.nan, np.float32)
    cells[has_data] = channels
    release_free_memory()
    return ClassMap(cube, config.legend, CellLayer(cells, grid.stride, mask), threshold)


def _check_grid(cube: Cube, grid: ChipGrid) -> tuple[int, int]:
    """Returns the number of rows and columns of cells."""
    height, width, band_count = cube.shape
    value_count = min(grid.size, height) * min(grid.size, width) * band_count
    limits.check_limit(value_count, MAX_CHIP_VALUES, f"Values in a chip of {cube.name}", "Reduce --chip-size.")
    shape = -(-height // grid.stride), -(-width // grid.stride)
    remedy = "Increase --chip-size or --chip-stride, or split the raster into tiles."
    limits.check_limit(shape[0] * shape[1], limits.MAX_IMAGES, f"Chips in {cube.name}", remedy)
    return shape


def _select_format(cube: Cube, pixels: FloatArray, converter: ChipConverter) -> ChipFormat:
    """Returns the stored format that fits the sampled `pixels` (bands, N), or else one scaled to this raster."""
    values = pixels[~np.isnan(pixels)]
    is_8_bit = values.min(initial=0) >= 0 and values.max(initial=0) <= 255
    data_type: DataType = "float" if (values % 1).any() else "uint8" if is_8_bit else "integer"
    sample = Chip(pixels, BandSet.create(cube.shape[2], data_type, cube.band_names, cube.wavelengths))
    if chip_format := converter.find_format(sample, cube.name):
        return chip_format
    chip_format = converter.create_default_format(sample, cube.name)
    black, white = estimate_levels(pixels[list(chip_format.indices)], data_type, is_true_colour=True)
    return chip_format.model_copy(update={"black": black, "white": white})


def _create_dataset(
    cube: Cube, mask: ValidityMask, chip_format: ChipFormat, grid: ChipGrid, cells: list[list[int]]
) -> ImageDataset:
    """A chip is read once for its digest and again if it is not in the feature cache, so that none stays in memory."""
    scaling, read_lock = BandScaling(chip_format), Lock()

    def read_values(index: int) -> FloatArray:
        release_free_memory()
        window = grid.get_window(cells[index], cube.shape)
        values = cube[window]
        if chip_format.bands.data_type == "uint8":
            _restore_saturated_values(values)
        values[~mask[window]] = np.nan
        return values

    def read_channels(index: int) -> Tensor:
        with read_lock:
            channels: Tensor = scaling(torch.from_numpy(read_values(index)).permute(2, 0, 1).contiguous()[None])
        return channels[0]

    def load_chip(index: int) -> LoadedImage:
        with read_lock:
            values = read_values(index)
            digest = hashlib.sha256(f"{CONVERSION_VERSION} {chip_format} {values.shape}".encode())
            digest.update(values.data)
        return LoadedImage(
            digest.digest(), lambda: convert_channels_to_rgb(read_channels(index)), None, lambda: read_channels(index)
        )

    return ImageDataset([f"{cube.name}[{row}, {col}]" for row, col in cells], load_chip)


def _restore_saturated_values(values: FloatArray) -> None:
    """In 8 bits, no-data is 0 or 255, which a shadow or a highlight can reach in some bands of `values` (H, W, ·)."""
    if (is_missing := np.isnan(values)).any():
        is_bright = np.nansum(values, 2, keepdims=True) > 127 * (~is_missing).sum(2, keepdims=True)
        np.copyto(values, np.float32(255) * is_bright, where=is_missing)
