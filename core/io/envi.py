"""Reads ENVI: a text header and a raw data file. GDAL's reader would pad a truncated file with zeros."""

import math
from dataclasses import replace
from itertools import batched
from pathlib import Path

import numpy as np

from zoo.core.errors import ZooError
from zoo.core.io.envi_header import EnviHeader
from zoo.core.io.envi_header import find_header as find_header
from zoo.core.io.format_1 import uses_format_1_rules
from zoo.core.io.location import wrap_read_errors
from zoo.core.io.raw import create_raw_reader
from zoo.core.io.variable import Variable

DTYPES_BY_CODE = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
AXES_BY_INTERLEAVE = {
    "bsq": ("bands", "lines", "samples"),
    "bil": ("lines", "bands", "samples"),
    "bip": ("lines", "samples", "bands"),
}
DATA_SUFFIXES = {"", ".img", ".dat", ".raw", ".bin", ".bsq", ".bil", ".bip"}
MAX_PADDING_BYTES = 4096
MAX_PADDING_FRACTION = 0.01


def open_envi(header_path: Path, data_path: Path | None) -> list[Variable]:
    """Returns the single variable of an ENVI raster. If `data_path` is None, searches the header's directory."""
    with wrap_read_errors(header_path, "an ENVI header"):
        header = EnviHeader.read(header_path)
        fields = header.fields
        if missing_keys := [key for key in ("samples", "lines", "bands", "data type") if key not in fields]:
            raise ZooError(
                f"The ENVI header {header_path} does not specify {' or '.join(missing_keys)}. Add the missing fields."
            )
        axes = AXES_BY_INTERLEAVE.get(fields.get("interleave", "bsq").lower())
        dtype_name = DTYPES_BY_CODE.get(int(fields["data type"]))
        if not axes or not dtype_name or fields.get("file compression", "0") != "0":
            raise ZooError(
                f"{header_path} describes data that is not uncompressed BSQ, BIL or BIP of integers or floats. "
                "Correct the header, or convert the scene to GeoTIFF."
            )
        shape = tuple(int(fields[axis]) for axis in axes)
        dtype = np.dtype(dtype_name).newbyteorder(">" if int(fields.get("byte order", 0)) else "<")
        major_offsets, minor_offsets = (_parse_frame_offsets(header, kind) for kind in ("major", "minor"))
        offset, padding = int(fields.get("header offset", 0)), (sum(major_offsets), sum(minor_offsets))
        data_bytes = math.prod(shape) * dtype.itemsize
        expected_bytes = offset + data_bytes + shape[0] * (padding[0] + shape[1] * padding[1])
        data_path = data_path or _find_data_file(header_path, expected_bytes)
        _check_file_size(data_path, expected_bytes, [data_bytes // size for size in shape if size])
        variable = Variable(
            "",
            shape,
            create_raw_reader(data_path, shape, dtype, offset + major_offsets[0] + minor_offsets[0], padding),
            spatial_axes=(axes.index("lines"), axes.index("samples")),
            class_names={class_id: name for class_id, name in enumerate(header.parse_list("class names")) if class_id},
            class_colours=dict(enumerate(map(",".join, batched(header.parse_list("class lookup"), 3)))),
        )
        if fields.keys() & {"map info", "geo points", "rpc info"}:
            from zoo.core.io import gdal

            crs, transform = gdal.read_envi_georeferencing(data_path)
            geolocation = None if transform else gdal.read_envi_geolocation(data_path)
            variable = replace(variable, crs=crs, transform=transform, geolocation=geolocation)
        return [header.apply_band_metadata(header.apply_encoding(variable))]


def _parse_frame_offsets(header: EnviHeader, kind: str) -> list[int]:
    """Returns the bytes before and after each item of the first stored axis ("major") or the second ("minor")."""
    items = [] if uses_format_1_rules() else header.parse_list(f"{kind} frame offsets")
    return [int(item) for item in items] or [0, 0]


def _check_file_size(data_path: Path, expected_bytes: int, slice_sizes: list[int]) -> None:
    """Raises if the excess bytes are too many for padding, or are a multiple of a line, sample or band's size."""
    actual_bytes = data_path.stat().st_size
    if (excess_bytes := actual_bytes - expected_bytes) <= 0 or uses_format_1_rules():
        return
    max_padding = max(MAX_PADDING_BYTES, MAX_PADDING_FRACTION * expected_bytes)
    if excess_bytes > max_padding or any(excess_bytes % size == 0 for size in slice_sizes):
        raise ZooError(
            f"{data_path} has {actual_bytes:,} bytes, but its header describes {expected_bytes:,} bytes. "
            "Correct the header's data type, samples, lines, bands or header offset."
        )


def _find_data_file(header_path: Path, expected_bytes: int) -> Path:
    """Returns the file that shares the header's stem. Prefers a size of `expected_bytes`, then `DATA_SUFFIXES`."""
    stem_matches = [
        path
        for path in sorted(header_path.parent.iterdir())
        if header_path.stem in (path.name, path.stem) and path.is_file() and find_header(path) == header_path != path
    ]
    size_matches = [path for path in stem_matches if path.stat().st_size == expected_bytes]
    suffix_matches = [path for path in size_matches or stem_matches if path.suffix.lower() in DATA_SUFFIXES]
    candidates = suffix_matches or size_matches or stem_matches
    if len(candidates) != 1:
        names = " or ".join(path.name for path in candidates)
        cause = f"could describe {names}" if candidates else "has no data file"
        raise ZooError(
            f"The header {header_path} {cause}. Keep the header and the data file in one directory, "
            "and pass the path of the data file."
        )
    return candidates[0]
