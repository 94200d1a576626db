from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from class_maps import NAMES, TRANSFORM, build_class_map
from PIL import Image

from zoo.core.errors import ZooError


def create_class_map(ids=(2, 6, 10), size=(30, 1100), **options):
    rng = np.random.default_rng(0)
    class_numbers = rng.integers(1, 4, size=size)
    class_numbers[:2] = 0
    return build_class_map(class_numbers, rng.random(size), ids, **options)


def test_geotiff_has_cube_georeference_colours_and_class_names(tmp_path):
    class_map = create_class_map()
    class_map.save(tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as dataset:
        assert (dataset.crs.to_epsg(), dataset.transform[:6], dataset.count, dataset.nodata) == (32633, TRANSFORM, 1, 0)
        assert (dataset.profile["tiled"], dataset.profile["compress"], dataset.dtypes) == (True, "deflate", ("uint8",))
        assert np.array_equal(dataset.read(1), class_map.classes)
        assert [list(dataset.colormap(1)[class_id][:3]) for class_id in (2, 6, 10)] == class_map.legend.colours.tolist()
        assert (dataset.colormap(1)[0][3], len(dataset.colormap(1))) == (0, 11)
        assert tuple(dataset.tags(1)[f"CLASS_{class_id}"] for class_id in (2, 6, 10)) == NAMES
    # GDAL copies into a VRT the category names that it has read, which are the names that QGIS displays.
    rasterio.shutil.copy(tmp_path / "map.tif", tmp_path / "map.vrt", driver="VRT")
    category_names = [element.text for element in ElementTree.parse(tmp_path / "map.vrt").iter("Category")]
    assert tuple(category_names[2::4]) == NAMES


def test_geotiffs_are_cloud_optimised_with_mode_and_mean_overviews(tmp_path):
    class_numbers = np.tile([[3, 1], [1, 1]], (300, 300))
    class_map = build_class_map(class_numbers, class_numbers / 4)
    class_map.save(tmp_path / "map.tif")
    class_map.save_confidence(tmp_path / "confidence.tif")
    for name, expected in (("map.tif", 2), ("confidence.tif", 0.375)):
        with rasterio.open(tmp_path / name) as dataset:
            assert (dataset.tags(ns="IMAGE_STRUCTURE")["LAYOUT"], dataset.overviews(1)) == ("COG", [2, 4])
            assert (dataset.read(1, out_shape=(300, 300)) == expected).all()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["confidence.tif", "map.tif", "map.tif.aux.xml"]


def test_confidence_of_only_negative_nan_is_saved(tmp_path):
    build_class_map(np.ones((256, 256), int), -np.nan).save_confidence(tmp_path / "confidence.tif")
    with rasterio.open(tmp_path / "confidence.tif") as dataset:
        assert np.isnan(dataset.read()).all()


def test_failed_copy_is_reported(tmp_path, monkeypatch):
    def copy_without_last_block(source, destination, **options):
        original_copy(source, destination, **options)
        destination.write_bytes(destination.read_bytes()[:-100])

    original_copy = rasterio.shutil.copy
    monkeypatch.setattr(rasterio.shutil, "copy", copy_without_last_block)
    with pytest.raises(ZooError, match="free space"):
        create_class_map().save(tmp_path / "map.tif")
    assert not list(tmp_path.iterdir())


def test_notebook_shows_map_and_escaped_legend():
    html = build_class_map(np.array([[1, 1, 1, 3, 0]])).recolour({10: "navy"})._repr_html_()
    assert "data:image/png;base64," in html
    assert "&lt;b&gt;x&lt;/b&gt;</td><td>2</td><td>3</td><td>75.0</td><td>0.12</td>" in html
    assert 'color:#000080">■</span> Forêt &amp; pré' in html


@pytest.mark.parametrize("max_id", [255, 256, 65536, 2**31 - 1])
def test_geotiff_preserves_large_class_ids(tmp_path, max_id):
    create_class_map((2, 6, max_id), (9, 9)).save(tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as dataset:
        assert np.unique(dataset.read(1)).tolist() == [0, 2, 6, max_id]


def test_threshold_removes_class_but_keeps_confidence(tmp_path):
    class_map, unthresholded_classes = create_class_map(threshold=0.6), create_class_map().classes
    class_map.save_confidence(tmp_path / "confidence.tif")
    with rasterio.open(tmp_path / "confidence.tif") as dataset:
        confidence = dataset.read(1, masked=True)
        assert (dataset.crs.to_epsg(), dataset.transform[:6]) == (32633, TRANSFORM)
    assert np.array_equal(confidence.mask, unthresholded_classes == 0)
    assert np.array_equal(confidence.data, class_map.verdicts[..., 1], equal_nan=True)
    assert np.array_equal(class_map.classes, np.where(confidence.filled(0) >= 0.6, unthresholded_classes, 0))
    assert class_map.counts().tolist() == [(class_map.classes == class_id).sum() for class_id in (0, 2, 6, 10)]


def test_npy_and_png_contain_same_map(tmp_path):
    class_map = create_class_map(crs=None, transform=None)
    for name in ("map.NPY", "map.png"):
        class_map.save(tmp_path / name)
    assert np.array_equal(np.load(tmp_path / "map.NPY"), class_map)
    rgba = np.array(Image.open(tmp_path / "map.png"))
    assert np.array_equal(rgba[..., 3] == 0, class_map.classes == 0)
    assert (rgba[class_map.classes == 6][:, :3] == class_map.legend.colours[1]).all()
    with pytest.raises(ZooError, match="must end in"):
        class_map.save(tmp_path / "map.jpg")


@pytest.mark.parametrize("name", ["map.tif", "map.gpkg", "map.png", "map.npy"])
def test_full_disk_preserves_existing_map(tmp_path, name):
    resource = pytest.importorskip("resource")
    class_map = create_class_map(size=(30, 40))
    class_map.save(tmp_path / name)
    original_files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(ZooError, match="already exists"):
        class_map.save(tmp_path / name)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(original_files[tmp_path / name]) - 1, limits[1]))
    try:
        with pytest.raises(ZooError, match="free space"):
            class_map.save(tmp_path / name, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == original_files


@pytest.mark.parametrize(
    ("crs", "transform", "square_metres"),
    [
        ("EPSG:32633", TRANSFORM, 400),
        ("EPSG:2263", (10, 0, 1e6, 0, -10, 2e5), 3.048**2),
        ("EPSG:4326", (0.001, 0, 10, 0, -0.001, 60), 111.41 * 55.80),
        ("EPSG:3857", (20, 0, 0, 0, -20, 8399738), 100.3),
        (None, TRANSFORM, None),
    ],
)
def test_mapped_area_is_ground_area(crs, transform, square_metres):
    hectares = build_class_map(np.array([[1, 1, 2, 0]]), crs=crs, transform=transform).compute_hectares()
    assert hectares == (square_metres and pytest.approx(np.array([1, 2, 1, 0]) * square_metres / 1e4, rel=0.002))
