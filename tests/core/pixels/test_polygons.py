from dataclasses import replace

import numpy as np
import pyogrio
import pytest
import shapely
from class_maps import build_class_map
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio import Affine
from rasterio.enums import MergeAlg
from rasterio.features import rasterize, shapes

from zoo.core.io.qgis_style import parse_style
from zoo.core.pixels import geopackage
from zoo.core.pixels.regions import Regions, Strip, trace_regions
from zoo.core.raster.geolocation import Geolocation


def read_polygons(path):
    metadata, _, geometries, columns = pyogrio.raw.read(path, layer="classes")
    return shapely.from_wkb(geometries), dict(zip(metadata["fields"], columns, strict=True)), metadata["crs"]


def trace_numbers(numbers, strip_height):
    """Returns the regions of `numbers`, with their pixel counts as the sums."""
    tops = range(0, len(numbers), strip_height)
    strips = [Strip(top, rows := numbers[top : top + strip_height], [np.ones(rows.shape)]) for top in tops]
    return Regions.concatenate(trace_regions(strips, len(numbers)))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(1, 13), st.floats(0.1, 0.9))
def test_regions_equal_those_of_whole_map_at_any_strip_height(seed, strip_height, share):
    rng = np.random.default_rng(seed)
    numbers = rng.choice(3, (13, 11), p=[(1 - share) / 2, share, (1 - share) / 2]).astype(np.uint16)
    regions = trace_numbers(numbers, strip_height)
    expected = [(shapely.geometry.shape(geometry), number) for geometry, number in shapes(numbers, numbers > 0)]
    assert len(regions.polygons) == len(expected)
    assert shapely.is_valid(regions.polygons).all()
    assert np.array_equal(shapely.area(regions.polygons), regions.sums[:, 0])
    for polygon, number in expected:
        assert regions.class_numbers[shapely.equals(regions.polygons, polygon)].tolist() == [number]


@pytest.mark.parametrize("seed", range(3))
def test_region_with_too_many_vertices_is_divided_into_valid_polygons(seed, monkeypatch):
    monkeypatch.setattr("zoo.core.pixels.regions.MAX_VERTICES", 150)
    numbers = (np.random.default_rng(seed).random((120, 20)) < 0.8).astype(np.uint16)
    regions = trace_numbers(numbers, 4)
    assert shapely.is_valid(regions.polygons).all()
    assert 150 < shapely.get_num_coordinates(regions.polygons).max() < 500
    assert np.array_equal(shapely.area(regions.polygons), regions.sums[:, 0])
    assert np.array_equal(rasterize(regions.polygons, numbers.shape, merge_alg=MergeAlg.add), numbers)


def test_geopackage_has_classes_areas_confidence_and_style(tmp_path, monkeypatch):
    monkeypatch.setattr(geopackage, "STRIP_PIXELS", 4)
    numbers = np.array([[0, 0, 0, 0], [1, 1, 1, 3], [1, 2, 1, 3], [1, 1, 1, 0]])
    confidence = np.arange(16).reshape(4, 4) / 16
    class_map = build_class_map(numbers, confidence)
    class_map.save(tmp_path / "map.gpkg")
    polygons, fields, crs = read_polygons(tmp_path / "map.gpkg")
    assert crs == "EPSG:32633"
    assert sorted(zip(*fields.values(), strict=True)) == [
        (2, "<b>x</b>", pytest.approx(0.32), 0.5625, 8),
        (6, "=1+1", pytest.approx(0.04), 0.5625, 1),
        (10, "Forêt & pré", pytest.approx(0.08), 0.5625, 2),
    ]
    assert list(fields) == ["class_id", "class_name", "area_ha", "mean_confidence", "pixel_count"]
    burned = rasterize(
        zip(polygons, fields["class_id"], strict=True), (4, 4), transform=Affine(*class_map.cube.transform)
    )
    assert np.array_equal(burned, class_map.classes)
    (style,) = pyogrio.raw.read(tmp_path / "map.gpkg", layer="layer_styles", columns=["styleQML"])[3][0]
    legend = class_map.legend
    assert parse_style(style) == (
        "class_id",
        list(zip(("2", "6", "10"), legend.names, legend.hex_colours, strict=True)),
    )


def test_areas_on_geographic_grid_are_ground_areas(tmp_path):
    numbers = np.repeat([[1], [2]], 300, axis=0)
    class_map = build_class_map(numbers, crs="+proj=longlat +R=6371000", transform=(0.1, 0, 10, 0, -0.1, 60))
    class_map.save(tmp_path / "map.gpkg")
    # The area of a zone of a sphere is R² Δλ Δ(sin φ).
    expected = 6371000**2 * np.radians(0.1) * -np.diff(np.sin(np.radians([60, 30, 0]))) / 1e4
    np.testing.assert_allclose(read_polygons(tmp_path / "map.gpkg")[1]["area_ha"], expected, rtol=1e-4)
    np.testing.assert_allclose(class_map.compute_hectares()[1:3], expected, rtol=1e-4)


def test_polygons_without_georeferencing_lie_on_qgis_default_grid(tmp_path):
    build_class_map(np.ones((2, 3), int), crs=None, transform=None).save(tmp_path / "map.gpkg")
    (polygon,), fields, _ = read_polygons(tmp_path / "map.gpkg")
    assert polygon.bounds == (0, -2, 3, 0)
    assert np.isnan(fields["area_ha"]).all()


def test_polygons_follow_control_points(tmp_path):
    class_map = build_class_map(np.ones((2, 3), int), crs=None, transform=None)
    control_points = np.array([(0, 0, 500, 900, 0), (3, 0, 530, 900, 0), (0, 2, 500, 880, 0)], float)
    cube = replace(class_map.cube, geolocation=Geolocation("EPSG:32633", control_points))
    replace(class_map, cube=cube).save(tmp_path / "map.gpkg")
    (polygon,), _, crs = read_polygons(tmp_path / "map.gpkg")
    assert (crs, polygon.bounds) == ("EPSG:32633", pytest.approx((500, 880, 530, 900)))


def test_map_without_classes_gives_empty_layer_and_removes_stale_journal(tmp_path):
    for name in ("map.gpkg", "map.gpkg-wal"):
        (tmp_path / name).write_text("old")
    build_class_map(np.zeros((2, 3), int)).save(tmp_path / "map.gpkg", overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["map.gpkg"]
    assert not len(read_polygons(tmp_path / "map.gpkg")[0])
