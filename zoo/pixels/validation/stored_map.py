"""A class map in a raster file, read in strips."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.enums import ColorInterp
from rasterio.windows import Window as RasterWindow

from zoo.core.class_identity import format_classes
from zoo.core.errors import ZooError
from zoo.core.io.gdal import CACHE_BYTES, open_dataset, open_raster
from zoo.core.io.geotiff import DATA_COUNT_TAG, GEOTIFF_FORMATS, THRESHOLD_TAG
from zoo.core.io.location import wrap_read_errors
from zoo.core.io.pixel_area import PixelAreas
from zoo.core.legend import Legend
from zoo.core.pixels.scene import Scene
from zoo.core.raster.cube import Cube, IntArray
from zoo.core.raster.labels import Labels
from zoo.core.raster.tiling import Window, get_strip_size, split_into_tiles
from zoo.pixels.reading import open_scene

NO_DATA = -1
"""The index of a pixel without data."""
MAP_FILE, CONFIDENCE_FILE = "map.tif", "confidence.tif"
MAP_SUFFIXES = (*GEOTIFF_FORMATS, ".vrt")
CLASSIFIED_ONLY_NOTE = (
    "The map has a threshold, and another grid or mask than the run's confidence.tif, which would tell unclassified "
    "pixels from no-data. The figures therefore cover only the classified area."
)


class MapSummary(NamedTuple):
    areas: NDArray[np.float64]
    """The area of each index, in square metres or, without georeferencing, in pixels."""
    digest: str
    """The SHA-256 of every pixel's index. Overviews, statistics and compression do not change it."""
    extent_digest: str
    """The SHA-256 of the grid and of the mask of pixels with data."""


@dataclass(frozen=True, eq=False)
class StoredMap:
    """A pixel's index is that of its class in `legend`, `unclassified_index` or `NO_DATA`."""

    path: Path
    name: str
    """The map's name in messages and reports."""
    cube: Cube
    """The map's grid."""
    legend: Legend
    confidence_path: Path | None
    """A raster on the same grid. A pixel that has a value there, and no class, is unclassified instead of no-data."""
    notes: tuple[str, ...]

    @classmethod
    def open(cls, path: Path, run_legend: Legend, confidence_path: Path, name: str | None = None) -> Self:
        """The class names and colours in the file take precedence over `run_legend`.

        `confidence_path` is used for a map beside it or with a threshold, if both have the same pixels with data. In
        any other map, such as one that was clipped in a GIS, a pixel without a class is no-data.
        """
        if path.suffix.lower() not in MAP_SUFFIXES:
            raise ZooError(f"{path} is not a GeoTIFF. Give a map that `zoo predict --out map.tif` wrote.")
        cube, _ = open_scene(Scene(path))
        if cube.shape[2] != 1:
            raise ZooError(f"{path} has {cube.shape[2]} bands, and a class map has one. Give the map, not the scene.")
        with open_dataset(path) as dataset:
            has_threshold, data_count = THRESHOLD_TAG in dataset.tags(), dataset.tags().get(DATA_COUNT_TAG)
            palette = dataset.colormap(1) if dataset.colorinterp[0] == ColorInterp.palette else {}
        uses_confidence = (
            (has_threshold or path == confidence_path.with_name(MAP_FILE))
            and confidence_path.is_file()
            and _get_grid(open_scene(Scene(confidence_path))[0]) == _get_grid(cube)
            and (data_count is None or data_count == str(_count_pixels_with_data(confidence_path, cube)))
        )
        notes = (CLASSIFIED_ONLY_NOTE,) if has_threshold and not uses_confidence else ()
        legend = _create_legend(open_raster(path)[0].class_names, palette, run_legend, path.name)
        return cls(path, name or str(path), cube, legend, confidence_path if uses_confidence else None, notes)

    @property
    def unclassified_index(self) -> int:
        return len(self.legend)

    @cached_property
    def pixel_areas(self) -> PixelAreas | None:
        return PixelAreas.from_cube(self.cube)

    @cached_property
    def summary(self) -> MapSummary:
        areas = np.zeros(len(self.legend) + 1)
        digest, extent_digest = (hashlib.sha256(repr(_get_grid(self.cube)).encode()) for _ in range(2))
        for window, indices in self.iterate_strips():
            weights = self.pixel_areas[window].ravel() if self.pixel_areas else None
            areas += np.bincount(indices.ravel() - NO_DATA, weights, len(areas) + 1)[1:]
            digest.update(indices.astype("<i2").data)
            extent_digest.update(np.packbits(indices != NO_DATA, axis=1).data)
        return MapSummary(areas, digest.hexdigest(), extent_digest.hexdigest())

    def read_indices(self, labels: Labels) -> IntArray:
        """Returns the index at each of `labels`."""
        result = np.empty(len(labels), np.int64)
        for (rows, _), indices in self.iterate_strips():
            span = slice(*np.searchsorted(labels.rows, (rows.start, rows.stop)))
            result[span] = indices[labels.rows[span] - rows.start, labels.cols[span]]
        return result

    def iterate_strips(self) -> Iterator[tuple[Window, NDArray[np.int16]]]:
        """Yields each full-width window, from the top, with the indices (height, width) of its pixels."""
        windows = _list_strips(self.cube)
        confidence_strips = _read_strips(self.confidence_path, windows) if self.confidence_path else None
        for window, values in zip(windows, _read_strips(self.path, windows), strict=True):
            indices = self._convert_to_indices(values)
            if confidence_strips:
                has_data = ~np.ma.getmaskarray(next(confidence_strips))
                indices[has_data & (indices == NO_DATA)] = self.unclassified_index
            yield window, indices

    def _convert_to_indices(self, values: np.ma.MaskedArray) -> NDArray[np.int16]:
        ids = np.array(self.legend.ids)
        has_class = ~np.ma.getmaskarray(values) & (values.data != self.legend.nodata_id)
        indices = np.searchsorted(ids[:-1], values.data).astype(np.int16)
        if (is_unknown := has_class & (ids[indices] != values.data)).any():
            raise ZooError(
                f"{self.path} contains the value {values.data[is_unknown][0]}, which is not a class id. "
                f"The classes are: {format_classes(self.legend.classes)}. Give a map with these ids."
            )
        indices[~has_class] = NO_DATA
        return indices


def _create_legend(
    names: Mapping[int, str], palette: Mapping[int, tuple[int, ...]], run_legend: Legend, file_name: str
) -> Legend:
    run_names = dict(zip(run_legend.ids, run_legend.names, strict=True))
    legend = Legend.from_labels(np.array(list(names)), names, file_name) if names and names != run_names else run_legend
    if not palette.keys() >= set(legend.ids):
        return legend
    colours = tuple(f"#{bytes(palette[class_id][:3]).hex()}" for class_id in legend.ids)
    return legend.model_copy(update={"custom_colours": colours})


def _get_grid(cube: Cube) -> tuple[object, ...]:
    """Returns the size and the transform, rounded because programs that copy a raster may round its coordinates."""
    return cube.shape[:2], [f"{coefficient + 0.0:.9g}" for coefficient in cube.transform or ()]


def _count_pixels_with_data(path: Path, cube: Cube) -> int:
    return sum(int(values.count()) for values in _read_strips(path, _list_strips(cube)))


def _list_strips(cube: Cube) -> list[Window]:
    return split_into_tiles(cube.shape, *get_strip_size(cube.shape))


def _read_strips(path: Path, windows: list[Window]) -> Iterator[np.ma.MaskedArray]:
    with wrap_read_errors(path, "a raster"):
        dataset = open_dataset(path)
    try:
        for window in windows:
            with wrap_read_errors(path, "a raster"), rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES):
                values = dataset.read(1, window=RasterWindow.from_slices(*window), masked=True)
            yield values
    finally:
        dataset.close()
