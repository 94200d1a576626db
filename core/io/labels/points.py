"""Writes pixels as points that align with their scene's map in QGIS, and that the label readers accept."""

import warnings
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path

import numpy as np

from zoo.core.errors import ZooError
from zoo.core.io.grid import WGS84_CRS, compute_map_centres, get_map_crs, reproject_points
from zoo.core.io.tables import write_csv
from zoo.core.io.variable import Array
from zoo.core.raster.cube import Cube, IntArray
from zoo.core.raster.geolocation import PointArray, wrap_longitudes

POINT_FORMATS = (".gpkg", ".geojson", ".csv")


def write_points(
    path: Path, cube: Cube, rows: IntArray, cols: IntArray, fields: Mapping[str, Array], layer: str = "suggestions"
) -> None:
    """Writes a point at each pixel's centre. Each array in `fields` has one value per pixel; None is left empty."""
    points, columns = compute_map_centres(rows, cols, cube), {**fields, "row": rows, "col": cols}
    if path.suffix.lower() == ".csv":
        columns |= {"x": points[:, 0], "y": points[:, 1]}
        write_csv(path, list(columns), zip(*(column.tolist() for column in columns.values()), strict=True))
        return

    import pyogrio
    import shapely

    crs = get_map_crs(cube)
    if path.suffix.lower() == ".gpkg":
        options = {"driver": "GPKG", "VERSION": "1.2"}  # Older QGIS releases warn about later versions.
    else:
        options = {"driver": "GeoJSON"}
        if crs:  # GeoJSON allows only WGS 84.
            points, crs = _convert_to_wgs84(points, crs, path), WGS84_CRS
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        # GDAL does not raise if a write fails on close, so it writes to a buffer and Python writes the file.
        pyogrio.raw.write(
            buffer := BytesIO(),
            shapely.to_wkb(shapely.points(points)),
            [np.asarray(column) for column in columns.values()],
            list(columns),
            layer=layer,
            geometry_type="Point",
            crs=crs,
            **options,
        )
    path.write_bytes(buffer.getbuffer())


def _convert_to_wgs84(points: PointArray, crs: str, path: Path) -> PointArray:
    try:
        return wrap_longitudes(reproject_points(points, crs, WGS84_CRS, path.name), 0)
    except ZooError as error:
        raise ZooError(
            f"{path.name} cannot be written: GeoJSON requires WGS 84, and the scene's CRS cannot be converted to it. "
            "Write a .gpkg or .csv file."
        ) from error
