"""The ground area of pixels, which varies across a geographic or a Web Mercator grid."""

import re
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import NDArray
from rasterio import Affine
from rasterio.crs import CRS
from scipy.interpolate import make_interp_spline

from zoo.core.errors import ZooError
from zoo.core.io.grid import PointArray, convert_to_map, get_map_crs, reproject_points
from zoo.core.raster.cube import Cube
from zoo.core.raster.tiling import Window

SQUARE_METRES_PER_HECTARE = 10_000
LATTICE_SHAPE = (129, 33)
"""The maximum number of rows and columns at which the area is measured."""
PROBE_FRACTIONS = tuple(product((1 / 6, 1 / 2, 5 / 6), repeat=2))
"""The positions, as fractions of the width and the height, at which the nominal area is checked."""
NOMINAL_AREA_TOLERANCE = 0.01
ELLIPSOID_PATTERN = re.compile(r'(?:SPHEROID|ELLIPSOID)\["[^"]*",([^,]+),([^,\]]+)')
"""The semi-major axis and the inverse flattening in WKT. Web Mercator's PROJ string has a sphere instead."""
EDGE_MIDPOINTS = np.array([(0, 0.5), (1, 0.5), (0.5, 0), (0.5, 1)])
"""The (column, row) offsets of the midpoints of a pixel's left, right, top and bottom edges."""

Float64Array = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class PixelAreas:
    """Ground areas in square metres, measured on a lattice of pixels and interpolated linearly between them."""

    rows: Float64Array
    cols: Float64Array
    values: Float64Array
    """(len(rows), len(cols)), or (1, 1) if all pixels have the same area."""

    @classmethod
    def from_cube(cls, cube: Cube) -> Self | None:
        """Returns the pixel areas of `cube`, or None if its georeferencing gives none."""
        wkt = get_map_crs(cube)
        if not (wkt and ((crs := CRS.from_user_input(wkt)).is_projected or crs.is_geographic)):
            return None
        # An equal-area projection of the CRS's own ellipsoid, because PROJ does not convert between celestial bodies.
        radius, inverse_flattening = map(float, ELLIPSOID_PATTERN.findall(crs.to_wkt())[0])
        equal_area_wkt = CRS(proj="cea", a=radius, f=inverse_flattening and 1 / inverse_flattening).to_wkt()
        measure = partial(_measure_pixels, cube, wkt, equal_area_wkt, radius)
        # One point outside the domain of the CRS fails a whole call, so each probe and each lattice row is a call.
        probes = np.concatenate(
            [measure(np.array([fractions]) * cube.shape[1::-1] // 1) for fractions in PROBE_FRACTIONS]
        )
        if not len(probes := probes[np.isfinite(probes)]):
            return None
        if cube.transform and crs.is_projected:
            # Users expect a 20 m pixel in UTM to count as 400 m². In Web Mercator, the nominal area is far too large.
            nominal_area = abs(Affine(*cube.transform).determinant) * crs.linear_units_factor[1] ** 2
            if np.allclose(probes, nominal_area, NOMINAL_AREA_TOLERANCE, 0):
                return cls(np.zeros(1), np.zeros(1), np.array([[nominal_area]]))
        rows, cols = (
            np.linspace(0, size - 1, min(size, count)) for size, count in zip(cube.shape, LATTICE_SHAPE, strict=False)
        )
        values = np.array([measure(pixels) for pixels in np.stack(np.meshgrid(cols, rows), axis=2)])
        return cls(rows, cols, np.where(np.isfinite(values), values, np.median(probes)))

    def __getitem__(self, window: Window) -> Float64Array:
        """Returns the area of each pixel of `window`, as a read-only array (height, width)."""
        values = self.values
        for axis, (positions, span) in enumerate(zip((self.rows, self.cols), window, strict=True)):
            if len(positions) > 1:
                values = make_interp_spline(positions, values, k=1, axis=axis)(np.arange(span.start, span.stop))
        return np.broadcast_to(values, [span.stop - span.start for span in window])


def _measure_pixels(cube: Cube, wkt: str, equal_area_wkt: str, radius: float, pixels: PointArray) -> Float64Array:
    """Returns the area of each (column, row) in `pixels`. It is not finite outside the domain of the CRS `wkt`."""
    try:
        points = convert_to_map((pixels[:, None] + EDGE_MIDPOINTS).reshape(-1, 2), cube)
        points = reproject_points(points, wkt, equal_area_wkt, cube.name).reshape(-1, 4, 2)
    except ZooError:
        return np.full(len(pixels), np.nan)
    with np.errstate(invalid="ignore"):
        sides = points[:, 1::2] - points[:, ::2]
        circumference = 2 * np.pi * radius  # x jumps by this length at the antimeridian.
        sides[..., 0] -= circumference * np.round(sides[..., 0] / circumference)
        return np.asarray(np.abs(np.linalg.det(sides)))
