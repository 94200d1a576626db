from dataclasses import replace

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.rpc import RPC

from zoo.core.errors import ZooError
from zoo.core.io.cubes import create_cube
from zoo.core.io.gdal import open_raster
from zoo.core.io.geotiff import write_band
from zoo.core.io.grid import compute_map_centres, convert_geometries_to_pixels, convert_to_pixels, is_in_bounds
from zoo.core.io.labels.points import write_points
from zoo.core.io.layout import Layout
from zoo.core.io.pixel_area import PixelAreas
from zoo.core.legend import Legend
from zoo.core.raster import swath
from zoo.core.raster.cube import Cube
from zoo.core.raster.geolocation import Geolocation

VALUES = np.ones((40, 60, 3), np.uint8)
CUBE = Cube("scene", VALUES.shape, lambda rows, cols: VALUES[rows, cols].astype(np.float32))
ROWS, COLS = np.indices(VALUES.shape[:2]).reshape(2, -1)
CENTRES = np.column_stack([COLS, ROWS]) + 0.5
LEGEND = Legend(ids=(1, 2), names=("Water", "Forest"))
WGS84 = CRS.from_epsg(4326).to_wkt()


def open_cube(path):
    return create_cube(Layout(open_raster(path)[0], (0, 1)), path.name)


def write_map(path, cube, legend=LEGEND):
    write_band(path, cube, lambda window: VALUES[window][..., 0].astype("u1" if legend else "f4"), legend)
    return path


def create_swath_cube(west):
    """Returns a cube on a rotated, curved swath, and the coordinates of its pixels."""
    longitudes = (west + 0.001 * COLS + 0.0004 * ROWS + 180) % 360 - 180
    points = np.column_stack([longitudes, 50 - 0.001 * ROWS + 0.0003 * COLS + 0.002 * np.sin(COLS / 10)])
    return replace(CUBE, geolocation=Geolocation(WGS84, read_coordinates=lambda: points.reshape(40, 60, 2))), points


@pytest.mark.parametrize(("col_count", "row_count"), [(2, 2), (3, 2), (5, 2), (4, 4)])
def test_control_points_locate_labels_and_are_written_to_map(col_count, row_count, write_raster, tmp_path):
    gcps = [
        GroundControlPoint(row, col, 500_000 + 10 * col + 2 * row, 4_000_000 - 10 * row)
        for row in np.linspace(0, 40, row_count)
        for col in np.linspace(0, 60, col_count)
    ]
    cube = open_cube(write_raster("scene.tif", VALUES, gcps=gcps, crs="EPSG:32633"))
    points = CENTRES @ [[10, 0], [2, -10]] + (500_000, 4_000_000)
    np.testing.assert_allclose(convert_to_pixels(points, "EPSG:32633", cube, "labels"), CENTRES, atol=1e-4)
    np.testing.assert_allclose(compute_map_centres(ROWS, COLS, cube), points, rtol=0, atol=1e-3)
    assert PixelAreas.from_cube(cube)[20:21, 30:31].item() == pytest.approx(100, rel=0.01)
    for legend in (LEGEND, None):
        written = open_cube(write_map(tmp_path / "map.tif", cube, legend)).geolocation
        np.testing.assert_array_equal(written.control_points, cube.geolocation.control_points)
        assert CRS.from_wkt(written.crs).to_epsg() == 32633


def test_rpcs_locate_labels_at_mean_height_and_are_written_to_map(write_raster, tmp_path):
    constant, longitude, latitude, height = np.eye(20)[:4]
    rpcs = RPC(
        **{
            "height_off": 800,
            "height_scale": 100,
            "lat_off": 50,
            "lat_scale": 0.02,
            "long_off": 10,
            "long_scale": 0.03,
        },
        **{"line_off": 20, "line_scale": 20, "line_num_coeff": list(-latitude), "line_den_coeff": list(constant)},
        **{
            "samp_off": 30,
            "samp_scale": 30,
            "samp_num_coeff": list(longitude + height),
            "samp_den_coeff": list(constant),
        },
    )
    cube = open_cube(write_raster("scene.tif", VALUES, rpcs=rpcs))
    points = np.column_stack([9.97 + COLS / 1000, 50.02 - ROWS / 1000])
    np.testing.assert_allclose(convert_to_pixels(points, "EPSG:4326", cube, "labels"), CENTRES, atol=1e-4)
    np.testing.assert_allclose(compute_map_centres(ROWS, COLS, cube), points, atol=1e-6)
    assert open_cube(write_map(tmp_path / "map.tif", cube)).geolocation.rpcs == cube.geolocation.rpcs


@pytest.mark.parametrize("max_tree_points", [50, 10_000])
@pytest.mark.parametrize("west", [10, 179.97])
def test_per_pixel_coordinates_locate_labels_and_become_control_points(west, max_tree_points, monkeypatch, tmp_path):
    monkeypatch.setattr(swath, "MAX_TREE_POINTS", max_tree_points)
    cube, points = create_swath_cube(west)
    np.testing.assert_allclose(convert_to_pixels(points, "EPSG:4326", cube, "labels"), CENTRES, atol=1e-4)
    outside_points = np.array([points[0] - (0.002, 0), (-60, -20), (np.nan, 0)])
    assert not is_in_bounds(convert_to_pixels(outside_points, None, cube, "labels"), cube.shape).any()
    control_points = open_cube(write_map(tmp_path / "map.tif", cube)).geolocation.control_points
    np.testing.assert_allclose(convert_to_pixels(control_points[:, 2:4], None, cube, "map"), control_points[:, :2])


def test_unknown_per_pixel_coordinates_do_not_affect_other_pixels(tmp_path):
    cube, points = create_swath_cube(10)
    points[ROWS < 5] = np.nan
    np.testing.assert_allclose(convert_to_pixels(points[ROWS >= 5], None, cube, "labels"), CENTRES[ROWS >= 5])
    assert np.isfinite(open_cube(write_map(tmp_path / "map.tif", cube)).geolocation.control_points).all()


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson"])
def test_suggested_points_use_per_pixel_coordinates(suffix, tmp_path):
    cube, points = create_swath_cube(10)
    write_points(path := tmp_path / f"points{suffix}", cube, ROWS[::97], COLS[::97], {})
    metadata, _, geometries, _ = pyogrio.raw.read(path)
    assert metadata["crs"] == "EPSG:4326"
    np.testing.assert_allclose(shapely.get_coordinates(shapely.from_wkb(geometries)), points[::97])


@pytest.mark.parametrize(("west", "longitude"), [(250, -99.5), (-110, 260.5), (175, -174.5), (250, 260.5)])
def test_longitudes_are_converted_to_range_of_grid(west, longitude):
    cube = replace(CUBE, crs=WGS84, transform=(1, 0, west, 0, -1, 40))
    assert convert_to_pixels(np.array([(longitude, 37.5)]), "EPSG:4326", cube, "labels").tolist() == [[10.5, 2.5]]


@pytest.mark.parametrize("legend", [LEGEND, None])
@pytest.mark.parametrize(
    ("crs_text", "pixel_size", "expected_area"),
    [
        ("IAU_2015:49910", 30, 900),
        ("IAU_2015:30100", 0.001, 919.5),
        ("+proj=ob_tran +o_proj=longlat +o_lat_p=39.25 +o_lon_p=0 +lon_0=18 +R=6371229", 0.001, 12_365),
        ("+proj=eqearth +lon_0=20 +ellps=GRS80", 30, 900),
        ("+proj=healpix +ellps=WGS84", 30, 764),
    ],
)
def test_map_keeps_any_crs(crs_text, pixel_size, expected_area, legend, tmp_path):
    crs = CRS.from_user_input(crs_text)
    cube = replace(CUBE, crs=crs.to_wkt(), transform=(pixel_size, 0, 0, 0, -pixel_size, 0))
    with rasterio.open(write_map(tmp_path / "map.tif", cube, legend)) as dataset:
        assert dataset.crs.to_dict().items() >= crs.to_dict().items() - {("units", "m")}
    assert PixelAreas.from_cube(cube)[20:21, 30:31].item() == pytest.approx(expected_area, rel=0.01)


def test_geojson_on_another_body_is_refused(tmp_path):
    cube = replace(CUBE, crs=CRS.from_user_input("IAU_2015:49910").to_wkt(), transform=(30, 0, 0, 0, -30, 0))
    with pytest.raises(ZooError, match=r"Write a \.gpkg or \.csv"):
        write_points(tmp_path / "points.geojson", cube, ROWS[:2], COLS[:2], {})


def test_class_zero_is_opaque_and_named(tmp_path):
    cube = replace(CUBE, crs=WGS84, transform=(1, 0, 0, 0, -1, 40))
    with rasterio.open(write_map(tmp_path / "map.tif", cube, LEGEND.model_copy(update={"ids": (0, 1)}))) as dataset:
        assert (dataset.nodata, dataset.colormap(1)[0][3], dataset.colormap(1)[255][3]) == (255, 255, 0)
    assert "<CategoryNames><Category>Water<" in (tmp_path / "map.tif.aux.xml").read_text()


@pytest.mark.parametrize(("west", "east", "expected_area"), [(-12, 6, 6), (-180, 180, 120), (-30, -12, 6)])
def test_polygon_across_edge_of_global_grid_keeps_its_area(west, east, expected_area):
    cube = replace(CUBE, crs=WGS84, transform=(6, 0, 0, 0, -1, 40))
    polygons = convert_geometries_to_pixels(np.array([shapely.box(west, 10, east, 12)]), "EPSG:4326", cube, "labels")
    assert shapely.clip_by_rect(polygons[0], 0, 0, 60, 40).area == expected_area
