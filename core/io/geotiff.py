"""Writing a cloud-optimised GeoTIFF, window by window, with the georeferencing of a cube."""

import errno
import math
import warnings
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil
from numpy.typing import NDArray
from rasterio import Affine
from rasterio._err import CPLE_BaseError
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window as RasterWindow

from zoo.core.io.gdal import CACHE_BYTES
from zoo.core.io.geolocation import create_profile
from zoo.core.io.raster_legend import embed_legend, write_legend_sidecar
from zoo.core.legend import Legend
from zoo.core.raster.cube import Cube
from zoo.core.raster.tiling import STRIP_VALUES, Window, split_into_tiles

GEOTIFF_FORMATS = (".tif", ".tiff")
BLOCK_SIZE = 256
THRESHOLD_TAG = "CONFIDENCE_THRESHOLD"
"""Marks a map in which a pixel without a class may be unclassified instead of no-data."""
DATA_COUNT_TAG = "PIXELS_WITH_DATA"
"""In such a map, the number of classified and unclassified pixels."""

type WindowReader = Callable[[Window], NDArray[Any]]


def write_band(
    path: Path, reference_cube: Cube, read_window: WindowReader, legend: Legend | None = None, **tags: object
) -> None:
    """As `write_bands`, for one band (h, w) of class ids or, without a `legend`, of confidence."""
    band_names = ["class" if legend else "confidence"]
    write_bands(path, reference_cube, lambda window: read_window(window)[..., None], band_names, legend, **tags)


def write_bands(
    path: Path,
    reference_cube: Cube,
    read_window: WindowReader,
    band_names: Sequence[str],
    legend: Legend | None = None,
    **tags: object,
) -> None:
    """Writes the values (h, w, bands) that `read_window` returns, on the grid of `reference_cube`, and `tags`.

    With a `legend`, the values are class ids, `legend.nodata_id` is no-data, and an overview holds the most frequent
    id. Otherwise NaN is no-data, and an overview holds the mean. Raises `OSError` if the file is incomplete.
    """
    window_width = BLOCK_SIZE * max(1, STRIP_VALUES // (BLOCK_SIZE**2 * max(len(band_names), 16)))
    windows = split_into_tiles(reference_cube.shape, BLOCK_SIZE, window_width)
    profile = _create_profile(reference_cube) | {
        "count": len(band_names),
        "dtype": read_window((slice(0, 1), slice(0, 1))).dtype.name,
        "nodata": legend.nodata_id if legend else math.nan,
    }
    options = {"overview_resampling": "mode"} if legend else {"overview_resampling": "average", "predictor": "yes"}
    with (
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES),
        TemporaryDirectory(dir=path.parent) as directory,
    ):
        try:  # The COG driver can only copy an existing raster.
            with rasterio.open(source_path := Path(directory, "source.tif"), "w", **profile) as raster:
                raster.descriptions = band_names
                raster.update_tags(**tags)
                if legend:
                    embed_legend(raster, legend)
                checksums = [_write_window(raster, window, read_window(window)) for window in windows]
            options |= {"compress": "deflate", "level": "3", "blocksize": str(BLOCK_SIZE), "bigtiff": "if_safer"}
            rasterio.shutil.copy(source_path, path, driver="COG", **options)
            _verify_file(path, windows, checksums, bool(reference_cube.crs and reference_cube.transform))
            if legend:
                write_legend_sidecar(path, legend)
        except (RasterioError, CPLE_BaseError, ElementTree.ParseError) as error:
            raise OSError(errno.EIO, str(error.__cause__ or error).rstrip(".")) from error


def _create_profile(cube: Cube) -> dict[str, Any]:
    """Returns the arguments of `rasterio.open` for an uncompressed, tiled GeoTIFF on the grid of `cube`."""
    height, width, _ = cube.shape
    profile = {"driver": "GTiff", "height": height, "width": width, "crs": cube.crs, "photometric": "minisblack"}
    profile |= {"tiled": True, "blockxsize": BLOCK_SIZE, "blockysize": BLOCK_SIZE}
    if cube.transform:
        return profile | {"transform": Affine(*cube.transform)}
    return profile | (create_profile(cube.geolocation) if cube.geolocation else {})


def _write_window(raster: Any, window: Window, values: NDArray[Any]) -> int:
    """Writes `values` (h, w, bands), and returns their checksum."""
    bands = values.transpose(2, 0, 1)
    raster.write(bands, window=RasterWindow.from_slices(*window))
    return _compute_checksum(bands)


def _compute_checksum(bands: NDArray[Any]) -> int:
    """Ignores the bits of a NaN, which GDAL does not keep in a block that holds only no-data."""
    return zlib.crc32(np.where(np.isnan(bands), 1, bands).tobytes())


def _verify_file(path: Path, windows: Sequence[Window], checksums: list[int], expects_crs: bool) -> None:
    """Reads the file back, because GDAL only logs a write that fails when a file is closed."""
    with rasterio.open(path) as raster:
        window_values = (raster.read(window=RasterWindow.from_slices(*window)) for window in windows)
        is_equal = checksums == list(map(_compute_checksum, window_values))
        has_crs = bool(raster.crs or not expects_crs)  # It may be in the sidecar.
    if not (is_equal and has_crs):
        raise OSError(errno.EIO, f"{path.name} is incomplete")
