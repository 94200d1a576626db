import numpy as np
import pytest
from rasterio.crs import CRS

from zoo.core.io.pixel_area import PixelAreas
from zoo.core.raster.cube import Cube

WGS84_AREA = 510_065_621.7e6
MERCATOR_RADIUS = 6_378_137


def compute_areas(crs, transform, shape):
    cube = Cube("grid", (*shape, 1), None, CRS.from_user_input(crs).to_wkt(), transform)
    return PixelAreas.from_cube(cube)[slice(0, shape[0]), slice(0, shape[1])]


@pytest.mark.parametrize("west", [-180, 0, -180.25])
def test_global_geographic_grid_sums_to_the_area_of_the_ellipsoid(west):
    areas = compute_areas("EPSG:4326", (0.5, 0, west, 0, -0.5, 90), (360, 720))
    assert areas.sum() == pytest.approx(WGS84_AREA, rel=2e-4)
    assert areas[60, 0] / areas[180, 0] == pytest.approx(0.5, rel=0.02)


def test_web_mercator_area_falls_with_the_squared_cosine_of_latitude():
    areas = compute_areas("EPSG:3857", (10_000, 0, 0, 0, -10_000, 9e6), (900, 3))
    latitudes = np.arctan(np.sinh((9e6 - 10_000 * (np.arange(900) + 0.5)) / MERCATOR_RADIUS))
    assert areas[:, 1] == pytest.approx(1e8 * np.cos(latitudes) ** 2, rel=0.01)


def test_equal_area_grid_with_corners_outside_the_globe_has_the_nominal_area():
    assert (compute_areas("EPSG:3035", (1e5, 0, 3e6, 0, -1e5, 5e6), (30, 30)) == 1e10).all()
    assert compute_areas("ESRI:54009", (1e5, 0, -18e6, 0, -1e5, 9e6), (180, 360)) == pytest.approx(1e10, rel=0.01)
