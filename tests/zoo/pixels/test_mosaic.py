import numpy as np
import pytest
import rasterio
from rasterio import Affine
from rasterio.warp import calculate_default_transform

import zoo
from zoo.pixels.reading import open_scene

TRANSFORM = Affine(20, 0, 384000, 0, -20, 5818000)
QUADRANTS = [np.s_[11:24, 14:30], np.s_[0:11, 0:14], np.s_[0:11, 14:30], np.s_[11:24, 0:14]]


def write_tile(name, values, top=0, left=0, descriptions=None, **profile):
    profile = {"crs": "EPSG:32633", "transform": TRANSFORM @ Affine.translation(left, top)} | profile
    shape = dict(zip(("height", "width", "count"), values.shape, strict=True))
    with rasterio.open(name, "w", dtype=values.dtype, **shape, **profile) as dataset:
        dataset.write(values.transpose(2, 0, 1))
        dataset.descriptions = descriptions or dataset.descriptions
    return name


def write_quadrants(cube):
    return [
        write_tile(f"tile{index}.tif", cube[rows, cols], rows.start, cols.start)
        for index, (rows, cols) in enumerate(QUADRANTS)
    ]


def read_mosaic(tiles, **options):
    cube, _ = open_scene(zoo.Scene(tiles, mosaic=True, **options))
    return cube[:, :]


def test_mosaic_command_gives_map_of_whole_scene(model, run_directory, scene_data, run_command):
    tiles = " ".join(write_quadrants(scene_data[0]))
    assert run_command(f"predict {run_directory} {tiles} --mosaic --out map.tif")[0] == 0
    with rasterio.open("map.tif") as dataset:
        assert (dataset.crs.to_epsg(), dataset.transform) == (32633, TRANSFORM)
        assert np.array_equal(dataset.read(1), model.predict().classes)
    assert "--mosaic" in run_command(f"predict {run_directory} {tiles} --out other.tif")[1]


def test_tiles_may_be_stacks(model, scene_data):
    halves = [(scene_data[0][:, :14], 0), (scene_data[0][:, 14:], 14)]
    tiles = [
        [write_tile(f"{left}-{band}.tif", values[..., band : band + 6], 0, left) for band in (0, 6)]
        for values, left in halves
    ]
    (path,) = zoo.predict_batch(model, tiles, "{name}.npy", mosaic=True).written
    assert path.name == "mosaic.npy"
    assert np.array_equal(np.load(path), model.predict().classes)


def test_run_fitted_to_mosaic_opens_it_again(scene_data, run_command):
    targets = " ".join(f"--target {name}" for name in write_quadrants(scene_data[0]))
    write_tile("labels.tif", scene_data[1][..., None].astype(np.uint8))
    assert run_command(f"fit svm {targets} --mosaic --labels labels.tif --shots 3 --out run")[0] == 0
    assert zoo.load("run").suggest(2).cube.shape == scene_data[0].shape


def test_overlap_prefers_first_tile_with_data_and_gaps_are_nodata(scene_data):
    cube = scene_data[0].astype(np.float32)
    first, second = cube[:16, :20].copy(), cube[8:, 10:] * 1.01
    first[12:] = 0  # A collar that the file does not declare.
    expected = np.full_like(cube, np.nan)
    expected[8:, 10:], expected[:12, :20] = second, first[:12]
    tiles = [write_tile("first.tif", first), write_tile("second.tif", second, 8, 10)]
    assert np.array_equal(read_mosaic(tiles), expected, equal_nan=True)
    mosaic, _ = open_scene(zoo.Scene(tiles, mosaic=True))
    assert np.array_equal(mosaic[13:20, 3:17], expected[13:20, 3:17], equal_nan=True)


def test_unlike_tiles_need_linking_tile_with_data(scene_data):
    scales = {"dark": 1, "bright": 9, "medium": 3, "empty": np.nan}
    tiles = [
        write_tile(f"{name}.tif", scene_data[0] * scale, 0, 30 * index)
        for index, (name, scale) in enumerate(scales.items())
    ]
    assert read_mosaic(tiles).shape == (24, 120, 12)
    with pytest.raises(zoo.ZooError, match=r"values of bright\.tif .* those of dark\.tif"):
        read_mosaic([tiles[3], *tiles[:2]])
    assert read_mosaic(tiles[:2], check_values=False).shape == (24, 60, 12)


def test_bands_are_matched_by_name(scene_data):
    cube, names = scene_data[0].astype(np.float32), [f"B{band}" for band in range(1, 13)]
    tiles = [write_tile("a.tif", cube[:12], 0, 0, names), write_tile("b.tif", cube[12:, :, ::-1], 12, 0, names[::-1])]
    assert np.array_equal(read_mosaic(tiles), cube)


def test_tiles_are_resampled_to_finest_grid(scene_data):
    cube = scene_data[0].astype(np.float32)
    coarse = write_tile("coarse.tif", cube[:12:2, ::2], transform=TRANSFORM @ Affine.scale(2))
    values = read_mosaic([coarse, write_tile("fine.tif", cube[12:], 12)])
    assert np.array_equal(values, np.concatenate([cube[:12:2, ::2].repeat(2, 0).repeat(2, 1), cube[12:]]))


def test_tile_in_other_crs_is_reprojected():
    bounds = *(TRANSFORM @ (30, 24)), *(TRANSFORM @ (60, 0))
    transform, width, height = calculate_default_transform("EPSG:32633", "EPSG:32632", 30, 24, *bounds)
    other = write_tile("other.tif", np.full((height, width, 1), 2.0), crs="EPSG:32632", transform=transform)
    cube, _ = open_scene(zoo.Scene([write_tile("first.tif", np.ones((24, 30, 1))), other], mosaic=True))
    left, top = map(round, ~Affine(*cube.transform) @ (TRANSFORM @ (0, 0)))
    assert np.array_equal(cube[top : top + 24, left : left + 60][..., 0], np.tile(np.repeat([1, 2], 30), (24, 1)))


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize(
    ("convert", "options", "message"),
    [
        (lambda values: values[..., :7], {}, "7 bands of b.tif do not match the 12 bands of a.tif"),
        (lambda values: values * 1000, {}, "values of b.tif suggest other units"),
        (np.asarray, {"left": 10**6}, "cover only 0.01% of their bounding box"),
        (np.asarray, {"crs": None, "transform": None}, "b.tif has no affine transform"),
    ],
)
def test_unsuitable_tile_is_refused(scene_data, convert, options, message):
    tiles = [write_tile("a.tif", scene_data[0]), write_tile("b.tif", convert(scene_data[0]), **{"left": 30} | options)]
    with pytest.raises(zoo.ZooError, match=message):
        read_mosaic(tiles)
