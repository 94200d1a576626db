"""Reads labels from a table of coordinates or geometries, in the CSV dialects that spreadsheets export."""

import csv
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zoo.core.errors import ZooError
from zoo.core.io.grid import WGS84_CRS, convert_to_pixels, is_in_bounds
from zoo.core.io.labels.assembly import assemble_labels
from zoo.core.io.labels.cells import check_thousands_separators, parse_coordinates
from zoo.core.io.labels.classes import NO_CLASS, ClassAssignment, assign_single_class
from zoo.core.io.labels.columns import is_suggestions_file, read_classes
from zoo.core.io.labels.csv_records import CsvHeader, iterate_header_candidates, parse_records, read_lines
from zoo.core.io.labels.options import LabelOptions
from zoo.core.io.location import wrap_read_errors
from zoo.core.io.variable import Array
from zoo.core.raster.cube import Cube
from zoo.core.raster.labels import Labels

# The names of the x column and of the y column for each coordinate type, in order of preference.
COORDINATE_COLUMNS = {
    "pixels": ({"col", "column", "cols"}, {"row", "rows"}),
    "map": ({"x", "easting"}, {"y", "northing"}),
    "degrees": ({"lon", "long", "lng", "longitude"}, {"lat", "latitude"}),
}
GEOMETRY_COLUMNS = {"geo", "geom", "geometry", "geojson", "thegeom", "wkt", "wktgeom", "wkbgeometry", "geometrywkt"}
MAX_CELL_LENGTH = 2**31 - 1  # The csv module's default of 131,072 characters is too short for a polygon.


class TableHeader(NamedTuple):
    line: CsvHeader
    coordinate_type: str
    """A key of `COORDINATE_COLUMNS`, or "geometry"."""
    coordinate_indices: tuple[int, ...]
    """The indices of the x and y columns, or of the geometry column."""


class LabelTable(NamedTuple):
    """A parsed table whose points are not yet mapped to a cube's pixels."""

    file_name: str
    locations: Array
    """The coordinates (N, 2) of the records that have a class, or the geometries (N,) of all records."""
    has_map_coordinates: bool
    crs: str | None
    classes: ClassAssignment

    def is_within(self, shape: tuple[int, int, int]) -> bool:
        """Returns whether most `locations` are inside a cube of `shape`. Always true for map coordinates."""
        return self.has_map_coordinates or 2 * int(is_in_bounds(self.locations, shape).sum()) > len(self.locations)

    def to_labels(self, cube: Cube) -> Labels:
        """Returns the labels on the pixel grid of `cube`."""
        if self.locations.ndim == 1:
            from zoo.core.io.labels.geometry import assemble_geometry_labels

            return assemble_geometry_labels(self.locations, self.crs, self.classes, cube, self.file_name)
        pixels = self.locations
        if self.has_map_coordinates:
            pixels = convert_to_pixels(self.locations, self.crs, cube, self.file_name)
        return assemble_labels(pixels, np.flatnonzero(self.classes.ids != NO_CLASS), self.classes, cube, self.file_name)


def read_table(path: Path, class_column: str | None, options: LabelOptions, is_mask: bool) -> LabelTable:
    """Returns the parsed table. `class_column` is detected if it is None, and ignored if `is_mask`."""
    csv.field_size_limit(MAX_CELL_LENGTH)
    with wrap_read_errors(path, "a table"):
        lines = read_lines(path)
        header = _find_header(lines, path.name, prefer_map_coordinates=options.crs is not None)
        records = parse_records(lines, header.line, path.name)
    if is_mask:
        classes = assign_single_class(len(records))
    else:
        classes = _parse_classes(header, records, class_column, options, path.name)
    if header.coordinate_type == "geometry":
        from zoo.core.io.labels.geometry import parse_geometries

        geometries, declared_crs = parse_geometries(_get_column(records, header.coordinate_indices[0]), path.name)
        return LabelTable(path.name, geometries, True, options.crs or declared_crs, classes)
    labelled_records = dict(compress(records.items(), classes.ids != NO_CLASS))
    has_pixel_coordinates = header.coordinate_type == "pixels"
    points = np.column_stack(
        [
            parse_coordinates(_get_column(labelled_records, index), path.name, require_integers=has_pixel_coordinates)
            for index in header.coordinate_indices
        ]
    )
    crs = options.crs or (WGS84_CRS if header.coordinate_type == "degrees" else None)
    return LabelTable(path.name, points, not has_pixel_coordinates, crs, classes)


def _parse_classes(
    header: TableHeader, records: dict[int, list[str]], class_column: str | None, options: LabelOptions, file_name: str
) -> ClassAssignment:
    def get_cells(column: str) -> dict[int, str]:
        return _get_column(records, header.line.columns.index(column))

    return read_classes(
        [column for index, column in enumerate(header.line.columns) if index not in header.coordinate_indices],
        lambda column: get_cells(column).values(),
        class_column,
        options,
        file_name,
        check_column=lambda column: check_thousands_separators(get_cells(column), file_name),
    )


def _get_column(records: dict[int, list[str]], index: int) -> dict[int, str]:
    """Returns the cells of column `index` by line number."""
    return {line_number: cells[index] for line_number, cells in records.items()}


def _find_header(lines: list[str], file_name: str, prefer_map_coordinates: bool) -> TableHeader:
    """Returns the first of `lines` that names a pair of coordinate columns, or else a geometry column.

    Earlier lines are treated as a title.
    """
    types_with_pixels_last = sorted(COORDINATE_COLUMNS, key=lambda coordinate_type: coordinate_type == "pixels")
    geometry_header = None
    for line in iterate_header_candidates(lines):
        try_pixels_last = prefer_map_coordinates and not is_suggestions_file(line.columns)
        for coordinate_type in types_with_pixels_last if try_pixels_last else COORDINATE_COLUMNS:
            x_indices, y_indices = map(line.find_columns, COORDINATE_COLUMNS[coordinate_type])
            if x_indices and y_indices:
                return TableHeader(line, coordinate_type, (x_indices[0], y_indices[0]))
        if not geometry_header and len(line.columns) > 1 and (indices := line.find_columns(GEOMETRY_COLUMNS)):
            geometry_header = TableHeader(line, "geometry", (indices[0],))
    if geometry_header:
        return geometry_header
    raise ZooError(
        f"{file_name} has no header that names its columns. Start it with row,col,class or x,y,class or geometry,class."
    )
