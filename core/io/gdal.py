"""Reads GeoTIFF and the other raster formats that GDAL supports."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import BinaryIO

import numpy as np
import rasterio
from rasterio.crs import CRS
from rasterio.enums import ColorInterp, Interleaving, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.windows import Window

from zoo.core.errors import ZooError
from zoo.core.io.band_descriptions import parse_band_names, parse_wavelengths
from zoo.core.io.envi_header import apply_sidecar_header
from zoo.core.io.format_1 import uses_format_1_rules
from zoo.core.io.geolocation import read_geolocation
from zoo.core.io.location import wrap_read_errors
from zoo.core.io.variable import Array, Index, Variable, convert_to_nanometres
from zoo.core.raster.geolocation import Geolocation

RGB_INTERPRETATIONS = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
CACHE_BYTES = 128 * 2**20  # GDAL's default is 5% of physical memory.
_WARNING_FILTERS_LOCK = Lock()  # Warning filters are shared by all threads.


def open_dataset(source: Path | str | BinaryIO, driver: str | None = None) -> rasterio.DatasetReader:
    """Opens `source` and suppresses `NotGeoreferencedWarning`, because georeferencing is optional."""
    with _WARNING_FILTERS_LOCK, warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        return rasterio.open(source, driver=driver)


def open_raster(path: Path) -> list[Variable]:
    """Returns one variable for the file's bands or, if it has none, one for each subdataset."""
    with _use_gdal_environment(path):
        dataset = open_dataset(path)
        if not dataset.count:
            sources = dataset.subdatasets
            return [
                _create_variable(path, name, open_dataset(source))
                for name, source in zip(_create_subdataset_names(sources), sources, strict=True)
            ]
        variable = _create_variable(path, "", dataset)
        if dataset.driver == "GTiff":
            variable = apply_sidecar_header(path, variable)
        return [variable if variable.band_names else replace(variable, band_names=_get_colour_names(dataset, variable))]


def read_envi_georeferencing(data_path: Path) -> tuple[str | None, tuple[float, ...] | None]:
    """Returns the CRS as WKT and the six affine coefficients. Either may be None."""
    with _use_gdal_environment(data_path), open_dataset(data_path, driver="ENVI") as dataset:
        return _get_georeferencing(dataset)


def read_envi_geolocation(data_path: Path) -> Geolocation | None:
    """Returns the header's `geo points` and `rpc info`. Both are in longitude and latitude."""
    with _use_gdal_environment(data_path), open_dataset(data_path, driver="ENVI") as dataset:
        geolocation = read_geolocation(dataset)
    return geolocation and replace(geolocation, crs=geolocation.crs or CRS.from_epsg(4326).to_wkt())


def has_non_envi_driver(path: Path) -> bool:
    """Returns whether GDAL opens `path` with a driver other than ENVI, as for a preview image next to a header."""
    with _use_gdal_environment(path):
        try:
            with open_dataset(path) as dataset:
                return bool(dataset.driver != "ENVI")
        except RasterioIOError:
            return False


def read_netcdf_georeferencing(
    path: Path, variable_name: str, is_geographic: bool
) -> tuple[str | None, tuple[float, ...] | None, float]:
    """Returns the CRS as WKT, the transform, and the metres per CRS unit. `is_geographic` defaults to EPSG:4326."""
    with _use_gdal_environment(path), open_dataset(f'NETCDF:"{path}":{variable_name}') as dataset:
        crs, (_, transform) = (
            dataset.crs or (CRS.from_epsg(4326) if is_geographic else None),
            _get_georeferencing(dataset),
        )
    return crs.to_wkt() if crs else None, transform, crs.linear_units_factor[1] if crs and crs.is_projected else 1.0


@contextmanager
def _use_gdal_environment(path: Path) -> Iterator[None]:
    """Limits GDAL's block cache to `CACHE_BYTES`, and converts errors in reading `path` to `ZooError`."""
    with wrap_read_errors(path, "a raster"), rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES):
        yield


def _create_subdataset_names(sources: list[str]) -> list[str]:
    """Returns the last field of each connection string or, if two are equal, the fields that differ."""
    field_lists = [source.split(":") for source in sources]
    names = [fields[-1] for fields in field_lists]
    if len(set(names)) < len(names) and not uses_format_1_rules():
        shared_fields = set.intersection(*map(set, field_lists))
        names = ["_".join(field for field in fields if field not in shared_fields) for fields in field_lists]
    return [name.lstrip("/") for name in names]


def _create_variable(path: Path, name: str, dataset: rasterio.DatasetReader) -> Variable:
    if any("complex" in dtype for dtype in dataset.dtypes):
        raise ZooError(
            f"{path} contains complex numbers. Save their magnitudes, or their real and imaginary parts as bands."
        )
    alpha_bands = _find_alpha_bands(dataset)
    bands = [band for band in dataset.indexes if band not in alpha_bands]
    has_shared_mask = list(dataset.mask_flag_enums[0]) == [MaskFlags.per_dataset]
    dtypes = {dataset.dtypes[band - 1] for band in bands}
    dtype = np.result_type(*dtypes)
    # A no-data value may not survive conversion to a common dtype, so GDAL's masks identify it.
    has_shared_nodata = len(set(map(str, dataset.nodatavals))) == len(dtypes) == 1

    def read_window(index: Index) -> Array:
        rows, cols = range(dataset.height)[index[0]], range(dataset.width)[index[1]]
        window = Window(cols.start, rows.start, len(cols), len(rows))
        # Read all bands in one call, into a buffer with the file's interleaving, so that each block is decoded once.
        if dataset.interleaving == Interleaving.pixel:
            values = np.empty((window.height, window.width, len(bands)), dtype).transpose(2, 0, 1)
        else:
            values = np.empty((len(bands), window.height, window.width), dtype)
        with _use_gdal_environment(path):
            if len(dtypes) == 1:
                dataset.read(bands, window=window, out=values)
            else:  # One call of rasterio reads only bands of one dtype.
                for band, band_values in zip(bands, values, strict=True):
                    band_values[:] = dataset.read(band, window=window)
            if alpha_bands:
                valid_mask = dataset.read(alpha_bands[:1], window=window)
            elif has_shared_mask or not has_shared_nodata:
                valid_mask = dataset.read_masks(bands[:1] if has_shared_mask else bands, window=window)
            else:
                return values.transpose(1, 2, 0)
        return np.ma.MaskedArray(values, np.broadcast_to(valid_mask == 0, values.shape)).transpose(1, 2, 0)

    crs, transform = _get_georeferencing(dataset)
    descriptions = [dataset.descriptions[band - 1] or "" for band in bands]
    return Variable(
        name,
        (dataset.height, dataset.width, len(bands)),
        read_window,
        spatial_axes=(0, 1),
        chunk_shape=(*dataset.block_shapes[0], 1),
        nodata=(dataset.nodata,) if has_shared_nodata and dataset.nodata is not None else (),
        scale=np.take(dataset.scales, np.subtract(bands, 1)),
        offset=np.take(dataset.offsets, np.subtract(bands, 1)),
        crs=crs,
        transform=transform,
        geolocation=None if transform else read_geolocation(dataset),
        wavelengths=read_wavelengths(dataset, bands) or parse_wavelengths(descriptions),
        band_names=parse_band_names(descriptions),
        class_names={  # The tags that this package writes to its class maps.
            int(key.removeprefix("CLASS_")): class_name
            for key, class_name in dataset.tags(1).items()
            if re.fullmatch(r"CLASS_\d+", key)
        },
    )


def _find_alpha_bands(dataset: rasterio.DatasetReader) -> list[int]:
    """Returns the bands that are masks. GDAL marks any fourth 8-bit band as alpha, even a near-infrared one."""

    def is_binary(band: int) -> bool:
        sample = dataset.read(band, out_shape=(64, 64))
        return bool(np.isin(sample, (0, 255, 65535) if uses_format_1_rules() else (0, 255, 32767, 65535)).mean() > 0.9)

    return [
        band
        for band, interpretation in enumerate(dataset.colorinterp, 1)
        if interpretation == ColorInterp.alpha and is_binary(band)
    ]


def _get_colour_names(dataset: rasterio.DatasetReader, variable: Variable) -> tuple[str, ...] | None:
    """Returns "red", "green" and "blue" for the bands so marked. Wavelengths overrule GDAL's default marking."""
    colours = [
        colour for colour in dataset.colorinterp if colour != ColorInterp.alpha or dataset.count == variable.shape[2]
    ]
    if variable.wavelengths or len(colours) != variable.shape[2]:
        return None
    return parse_band_names(colour.name if colour in RGB_INTERPRETATIONS else "" for colour in colours)


def _get_georeferencing(dataset: rasterio.DatasetReader) -> tuple[str | None, tuple[float, ...] | None]:
    if dataset.transform.is_identity or dataset.transform.is_degenerate:
        return None, None
    return dataset.crs.to_wkt() if dataset.crs else None, tuple(dataset.transform)[:6]


def read_wavelengths(dataset: rasterio.DatasetReader, bands: list[int]) -> tuple[float, ...] | None:
    """Returns nanometres from the `wavelength` tags of `bands`, or else from their IMAGERY metadata."""
    band_tags = [{key.lower(): value for key, value in dataset.tags(band).items()} for band in bands]
    units = band_tags[0].get("wavelength_units") or dataset.tags().get("wavelength_units", "")
    return convert_to_nanometres([tags.get("wavelength", "") for tags in band_tags], units) or convert_to_nanometres(
        [dataset.tags(band, ns="IMAGERY").get("CENTRAL_WAVELENGTH_UM", "") for band in bands], "um"
    )
