"""Mapping a large raster with an image model."""

import numpy as np
import pyogrio
import pytest
import rasterio
from chips import SENTINEL_2_NAMES, TRANSFORM, write_chip, write_chip_directory
from samples import CLASS_COLOURS

import zoo
from zoo.cli import app

CELL_CLASSES = np.array([[1, 2, 3, 1], [3, 1, 2, 2], [2, 3, 1, 3]])
EXPECTED = CELL_CLASSES.repeat(32, 0).repeat(32, 1)


def draw_raster(colours, deviation):
    """Returns values (bands, 96, 128) with the classes of `EXPECTED`."""
    return np.random.default_rng(0).normal(np.array(colours)[EXPECTED - 1], deviation).transpose(2, 0, 1)


RGB_RASTER = draw_raster(list(CLASS_COLOURS.values()), 25).clip(1, 255).astype(np.uint8)


def test_each_cell_gets_the_prediction_of_its_chip(model, tmp_path):
    class_map = model.predict(write_chip(tmp_path / "a.tif", RGB_RASTER), chip_size=32, probabilities=True)
    np.testing.assert_array_equal(class_map.classes, EXPECTED)
    alone = model.predict(RGB_RASTER[:, 32:64, 64:96])
    np.testing.assert_allclose(class_map.confidence[32:64, 64:96], alone.confidence[0], atol=1e-4)
    np.testing.assert_allclose(class_map.probabilities[40, 70], alone.probabilities[0], atol=1e-4)


def test_command_writes_georeferenced_map_and_confidence(run_directory, tmp_path):
    raster_path = write_chip(tmp_path / "a.tif", RGB_RASTER[:, :90, :125])
    arguments = ["predict", run_directory, raster_path, "--out", tmp_path / "maps/{name}.tif", "--chip-size"]
    app(list(map(str, [*arguments, 32, "--confidence", tmp_path / "confidence.tif"])), standalone_mode=False)
    with rasterio.open(tmp_path / "maps/a.tif") as file:
        assert (file.crs.to_epsg(), file.transform, file.tags(1)["CLASS_2"]) == (32633, TRANSFORM, "forest")
        np.testing.assert_array_equal(file.read(1), EXPECTED[:90, :125])
    assert (tmp_path / "confidence.tif").is_file()
    with pytest.raises(zoo.ZooError, match="different values of: chip_size"):
        zoo.predict_batch(zoo.load(run_directory), raster_path, tmp_path / "maps/{name}.tif", chip_size=16)


def test_polygons_of_a_sieved_mosaic(model, tmp_path):
    tiles = [
        write_chip(
            tmp_path / f"{left}.tif",
            RGB_RASTER[..., left : left + 64],
            transform=TRANSFORM @ rasterio.Affine.translation(left, 0),
        )
        for left in (0, 64)
    ]
    zoo.predict_batch(model, tiles, tmp_path / "map.gpkg", chip_size=32, mosaic=True, min_pixels=4)
    assert pyogrio.read_info(tmp_path / "map.gpkg", "classes")["features"] == 11  # Two adjacent cells merge.
    with pytest.raises(zoo.ZooError, match="pass --chip-size"):
        zoo.predict_batch(model, tiles[0], tmp_path / "map.tif")


def test_stride_gives_smaller_cells(model):
    values = np.roll(RGB_RASTER[:, :32, :64], 16, axis=2).repeat(2, axis=2)[..., 16:112]  # Edges at 16 and 80.
    classes = model.predict(values.transpose(1, 2, 0), chip_size=32, chip_stride=8).classes
    assert (classes[:, 24:72] == 1).all()
    assert (classes == classes[::8, ::8].repeat(8, 0).repeat(8, 1)).all()


@pytest.mark.parametrize("nodata", [0, None])
def test_no_data_and_zero_border_have_no_class(model, tmp_path, nodata):
    values, expected = RGB_RASTER.copy(), EXPECTED.copy()
    values[..., :40] = expected[:, :40] = 0
    values[0, 70, 70] = 0
    class_map = model.predict(write_chip(tmp_path / "a.tif", values, nodata=nodata), chip_size=32)
    np.testing.assert_array_equal(class_map.classes, expected)


def test_16_bit_raster_has_one_scale_and_selected_bands(model, tmp_path):
    path = write_chip(tmp_path / "a.tif", np.uint16(RGB_RASTER[[2, 1, 0, 0, 0]]) * 4)
    np.testing.assert_array_equal(model.predict(zoo.Scene(path, bands=[3, 2, 1]), chip_size=32).classes, EXPECTED)


def test_multispectral_model_maps_with_all_bands(create_model, tmp_path):
    spectra = {name: [900] * 7 + [level] + [900] * 5 for name, level in [("a", 1000), ("b", 2000), ("c", 3000)]}
    source = write_chip_directory(tmp_path / "source", spectra, 4, names=SENTINEL_2_NAMES)
    model = create_model("source-only", None, source, 30, {"backbone.trained": 0}).fit()
    means = draw_raster(tuple(spectra.values()), 0)
    values = np.uint16(means * np.random.default_rng(0).normal(1, 0.08, means.shape))
    path = write_chip(tmp_path / "a.tif", values[::-1], SENTINEL_2_NAMES[::-1])
    np.testing.assert_array_equal(model.predict(path, chip_size=16).classes, EXPECTED)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((64, 64, 3), {"chip_size": 1}, "chip_size must be an integer of at least 2"),
        ((64, 64, 3), {"chip_stride": 8}, "needs --chip-size"),
        ((64, 64, 3), {"chip_size": 16, "chip_stride": 17}, "at most the chip size"),
        ((999, 999, 3), {"chip_size": 16, "chip_stride": 1}, "Chips in .* over the limit"),
        ((64, 64, 3), {"chip_size": 16}, "Every pixel .* is no-data"),
    ],
)
def test_invalid_options_are_refused(model, shape, options, message):
    with pytest.raises(zoo.ZooError, match=message):
        model.predict(np.broadcast_to(np.nan, shape), **options)
