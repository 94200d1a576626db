"""Reads labels from points or polygons in a GeoPackage, a Shapefile or another vector format that GDAL supports."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyogrio
import shapely

from zoo.core.errors import ZooError
from zoo.core.io.grid import is_georeferenced
from zoo.core.io.labels.assembly import check_label_count
from zoo.core.io.labels.classes import assign_single_class
from zoo.core.io.labels.colours import read_vector_colours
from zoo.core.io.labels.columns import is_suggestions_file, read_classes
from zoo.core.io.labels.geometry import assemble_geometry_labels
from zoo.core.io.labels.options import LabelOptions
from zoo.core.io.location import wrap_read_errors
from zoo.core.raster.cube import Cube
from zoo.core.raster.labels import Labels

UNDEFINED_CRS_PATTERN = re.compile(r"undefined.(geographic|cartesian).srs", re.IGNORECASE)
"""The names of the placeholder CRSs that GDAL returns for a GeoPackage's srs_id 0 and −1."""


def read_vector_labels(path: Path, selector: str | None, options: LabelOptions, cube: Cube, is_mask: bool) -> Labels:
    """Returns the pixels of `cube` that the features cover. If `is_mask`, no class field is read.

    `selector` is `field` or `layer/field`, or `layer` in a file with several layers.
    """
    with wrap_read_errors(path, "a vector file"):
        layer, field = _resolve_layer_and_field(path, selector)
        metadata, _, wkb_geometries, field_values = _read_layer(path, layer)
        geometries = shapely.from_wkb(wkb_geometries, on_invalid="ignore")
    fields = dict(zip(metadata["fields"], field_values, strict=True))
    if is_mask:
        classes = assign_single_class(len(geometries))
    else:
        classes = read_classes(list(fields), lambda name: fields[name].tolist(), field, options, path.name)
        classes = classes._replace(colours=classes.colours or read_vector_colours(path, layer, fields, classes.ids))
    declared_crs = None if UNDEFINED_CRS_PATTERN.search(metadata["crs"] or "") else metadata["crs"]
    crs = options.crs or declared_crs
    if is_suggestions_file(list(fields)):
        # GeoJSON files and QGIS exports declare a CRS even if the cube has none.
        crs = declared_crs if is_georeferenced(cube) else None
    return assemble_geometry_labels(geometries, crs, classes, cube, path.name)


def _read_layer(path: Path, layer: str) -> Any:
    """Returns the result of `pyogrio.raw.read`."""
    layer_info = pyogrio.read_info(path, layer=layer, force_feature_count=True)
    check_label_count(layer_info["features"], path.name)
    if not layer_info["features"]:
        raise ZooError(f"{path.name} has no features. Save the layer's edits, or export it again.")
    has_code_page = any(path.with_suffix(suffix).exists() for suffix in (".cpg", ".CPG"))
    if layer_info["driver"] == "ESRI Shapefile" and not has_code_page:
        # GDAL's default is Latin-1, which decodes any bytes. Text in other encodings is almost never valid UTF-8.
        with suppress(UnicodeDecodeError):
            return pyogrio.raw.read(path, layer=layer, encoding="UTF-8", force_2d=True)
    return pyogrio.raw.read(path, layer=layer, force_2d=True)


def _resolve_layer_and_field(path: Path, selector: str | None) -> tuple[str, str | None]:
    layers = [name for name, geometry_type in pyogrio.list_layers(path) if geometry_type]
    layer, separator, field = (selector or "").partition("/")
    if layer in layers and (separator or len(layers) > 1):
        return layer, field or None
    if len(layers) == 1:
        return layers[0], selector
    if not layers:
        raise ZooError(f"{path.name} has no layer of points or polygons. Pass the file that contains them.")
    choices = ", ".join(f"{path.name}:{name}" for name in layers)
    raise ZooError(f"{path.name} has several layers. Specify one, optionally followed by /FIELD: {choices}.")
