"""Writing the regions of a class map as polygons in a GeoPackage, with a QGIS style."""

import errno
import warnings
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import shapely
from numpy.typing import NDArray
from pyogrio.errors import DataLayerError, DataSourceError

from zoo.core.io.geotiff import WindowReader
from zoo.core.io.grid import convert_to_map, get_map_crs
from zoo.core.io.pixel_area import SQUARE_METRES_PER_HECTARE, PixelAreas
from zoo.core.io.qgis_style import STYLE_TABLE, create_polygon_style
from zoo.core.legend import Legend
from zoo.core.pixels.regions import Regions, Strip, trace_regions
from zoo.core.progress import track_progress
from zoo.core.raster.cube import Cube
from zoo.core.raster.tiling import Window, split_into_tiles

LAYER_NAME, ID_FIELD = "classes", "class_id"
STRIP_PIXELS = 500_000
"""In the worst case each pixel is a polygon, which takes about 2 kB while its strip is traced and written."""


def write_polygons(
    path: Path, cube: Cube, legend: Legend, read_class_numbers: WindowReader, read_confidence: WindowReader
) -> None:
    """Writes one polygon per 4-connected region of a class. Raises `OSError` if the file is incomplete.

    A class number is the class index plus 1, or 0 for a pixel without a class.
    """
    height, width, _ = cube.shape
    windows = split_into_tiles(cube.shape, max(1, STRIP_PIXELS // width), width)
    batches = trace_regions(_read_strips(cube, windows, read_class_numbers, read_confidence), height)
    feature_count = 0
    try:
        for regions in track_progress(batches, "Tracing polygons", len(windows)):
            polygons = shapely.to_wkb(_convert_polygons(regions.polygons, cube))
            options = {"geometry_type": "Polygon", "crs": get_map_crs(cube), "append": path.exists()}
            _write_layer(path, LAYER_NAME, polygons, _create_fields(regions, legend), **options)
            feature_count += len(polygons)
        _write_layer(path, STYLE_TABLE, None, _create_style_record(legend))
        # GDAL does not raise if a write fails when the file is closed.
        if [pyogrio.read_info(path, layer)["features"] for layer in (LAYER_NAME, STYLE_TABLE)] != [feature_count, 1]:
            raise OSError(errno.EIO, f"{path.name} is incomplete")
    except (DataSourceError, DataLayerError) as error:
        raise OSError(errno.EIO, str(error).rstrip(".")) from error


def _read_strips(
    cube: Cube, windows: list[Window], read_class_numbers: WindowReader, read_confidence: WindowReader
) -> Iterator[Strip]:
    """The values of each strip are 1, the confidence and the ground area, which is NaN if it is unknown."""
    pixel_areas = PixelAreas.from_cube(cube)
    for window in windows:
        class_numbers, confidence = read_class_numbers(window), read_confidence(window)
        areas = pixel_areas[window] if pixel_areas else np.full(confidence.shape, np.nan)
        yield Strip(window[0].start, class_numbers, [np.ones(confidence.shape), confidence, areas])


def _convert_polygons(polygons: NDArray[np.object_], cube: Cube) -> Any:
    """Returns `polygons` in map coordinates, with anticlockwise exteriors."""
    if cube.geolocation and not cube.transform:  # Pixel edges are curved, and neighbours must share every vertex.
        polygons = shapely.segmentize(polygons, 1)
    return shapely.orient_polygons(shapely.transform(polygons, partial(convert_to_map, cube=cube)))


def _create_fields(regions: Regions, legend: Legend) -> dict[str, NDArray[Any]]:
    pixel_counts, confidence_sums, areas = regions.sums.T
    return {
        ID_FIELD: np.array(legend.ids, np.int32)[regions.class_numbers - 1],
        "class_name": np.array(legend.names, object)[regions.class_numbers - 1],
        "area_ha": areas / SQUARE_METRES_PER_HECTARE,
        "mean_confidence": (confidence_sums / pixel_counts).round(4),
        "pixel_count": pixel_counts.astype(np.int64),
    }


def _create_style_record(legend: Legend) -> dict[str, NDArray[Any]]:
    """Returns the columns that QGIS reads a layer's default style from, and writes when it saves another."""
    texts = {
        **dict.fromkeys(("f_table_catalog", "f_table_schema", "styleSLD", "description", "owner", "ui"), ""),
        "f_table_name": LAYER_NAME,
        "f_geometry_column": "geom",
        "styleName": LAYER_NAME,
        "styleQML": create_polygon_style(legend, ID_FIELD),
    }
    columns = {name: np.array([text], object) for name, text in texts.items()}
    return columns | {"useAsDefault": np.array([True]), "update_time": np.array(["now"], "datetime64[ms]")}


def _write_layer(path: Path, layer: str, geometries: Any, fields: Mapping[str, NDArray[Any]], **options: Any) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        options |= {"dataset_options": {"VERSION": "1.2"}}  # Older QGIS releases warn about later versions.
        pyogrio.raw.write(path, geometries, list(fields.values()), list(fields), layer=layer, driver="GPKG", **options)
