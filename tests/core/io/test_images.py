from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import rasterio
from PIL import Image

from zoo.core import limits
from zoo.core.errors import ZooError
from zoo.core.io.image_decoding import read_image
from zoo.core.io.images import list_images, normalise_class_name

RGB = np.random.default_rng(0).integers(0, 256, (24, 32, 3), dtype=np.uint8)
GREY = RGB[..., :1].repeat(3, axis=2)
RGB_UINT16 = RGB.astype(np.uint16)


def create_files(root, *file_names):
    for name in file_names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def get_relative_paths(listing):
    return [path.relative_to(listing.root).as_posix() for path in listing.paths]


def test_list_images_sorts_class_directories_and_ignores_other_files(tmp_path, monkeypatch):
    image_paths = ["Forest/2020/z.TIFF", "Forest/a.JPG", "Forest old/b.jpeg", "river/c.Png", "river/d.tif"]
    ignored_paths = ["Thumbs.db", "river/.DS_Store", "river/._c.png", "river/d.tif.aux.xml", "__MACOSX/river/e.jpg"]
    monkeypatch.chdir(create_files(tmp_path, *ignored_paths, *reversed(image_paths), "river/.ipynb_checkpoints/c.png"))
    listing = list_images(".")
    assert get_relative_paths(listing) == image_paths
    assert all(path.is_absolute() for path in listing.paths)
    assert (listing.classes, listing.notes) == (["Forest", "Forest", "Forest old", "river", "river"], ())


def test_flat_directory_and_single_image_have_no_classes(tmp_path):
    flat_listing = list_images(create_files(tmp_path, "b.jpg", "a.png", "notes/read.txt"))
    single_listing = list_images(tmp_path / "b.jpg")
    assert (get_relative_paths(flat_listing), flat_listing.classes, flat_listing.notes) == (
        ["a.png", "b.jpg"],
        None,
        (),
    )
    assert (get_relative_paths(single_listing), single_listing.classes) == (["b.jpg"], None)


def test_top_level_images_disable_class_directories(tmp_path):
    listing = list_images(create_files(tmp_path, "top_level.jpg", "forest/a.jpg"))
    assert (get_relative_paths(listing), listing.classes) == (["forest/a.jpg", "top_level.jpg"], None)
    assert "top_level.jpg" in listing.notes[0]


def test_skipped_files_and_directories_are_noted(tmp_path):
    listing = list_images(create_files(tmp_path, "forest/a.jpg", "river/b.bmp"))
    assert listing.classes == ["forest"]
    assert "b.bmp" in listing.notes[0]
    assert "Skipped directories without images: river" in listing.notes[1]


def test_class_map_renames_merges_and_selects_directories(tmp_path):
    create_files(tmp_path, "Parking Lot/a.jpg", "garage/b.jpg", "river/c.jpg", "overview.png")
    listing = list_images(tmp_path, {"parking_lot": "cars", "garage": "cars"})
    assert (get_relative_paths(listing), listing.classes) == (["Parking Lot/a.jpg", "garage/b.jpg"], ["cars", "cars"])
    with pytest.raises(ZooError, match="Did you mean 'river'"):
        list_images(tmp_path, {"rivers": "water"})


def test_symlinks_are_followed_except_cycles(tmp_path):
    create_files(tmp_path, "store/a.jpg", "set/river/b.jpg")
    (tmp_path / "set/forest").symlink_to(tmp_path / "store")
    (tmp_path / "set/river/up").symlink_to(tmp_path / "set")
    assert get_relative_paths(list_images(tmp_path / "set")) == ["forest/a.jpg", "river/b.jpg"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("missing", "There is no directory"),
        ("texts", "holds no JPEG, PNG or TIFF"),
        ("texts/a.txt", "is not a JPEG"),
    ],
)
def test_path_without_images_is_rejected(name, message, tmp_path):
    with pytest.raises(ZooError, match=message):
        list_images(create_files(tmp_path, "texts/a.txt") / name)


def test_class_name_normalisation_merges_only_equivalent_names():
    equivalent_names = ["Dense Residential", "dense_residential", "denseresidential", "DENSE-RESIDENTIAL"]
    assert set(map(normalise_class_name, equivalent_names)) == {"denseresidential"}
    assert normalise_class_name("For\u00eat") == normalise_class_name("fore\u0302t")
    distinct_names = ["森林", "河流", "Лес", "कल", "काल", "class 1", "class 2", "-", "_"]
    assert len(set(map(normalise_class_name, distinct_names))) == len(distinct_names)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [(mode, suffix) for mode in ("RGB", "RGBA", "L", "LA", "P", "1") for suffix in (".png", ".tif")]
    + [("CMYK", ".tif")],
)
def test_eight_bit_modes_are_converted_to_rgb(mode, suffix, tmp_path):
    original_image = Image.fromarray(RGB).convert(mode)
    original_image.save(path := tmp_path / f"a{suffix}")
    image = read_image(path)
    assert image.mode == "RGB"
    np.testing.assert_array_equal(image, original_image.convert("RGB"))


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_jpeg_modes_are_converted_to_rgb(mode, tmp_path):
    Image.new("RGB", (16, 8), (90, 90, 90)).convert(mode).save(tmp_path / "a.jpg")
    np.testing.assert_allclose(read_image(tmp_path / "a.jpg"), np.full((8, 16, 3), 90), atol=2)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize(
    ("stored_values", "expected"),
    [
        pytest.param(RGB_UINT16 * 257, RGB, id="16-bit"),
        pytest.param(RGB_UINT16 // 20 * 257, RGB // 20, id="dark 16-bit"),
        pytest.param(RGB_UINT16[..., :1] * 257, GREY, id="16-bit grey"),
        pytest.param(np.dstack([RGB_UINT16 * 257, RGB_UINT16[..., 0]]), RGB, id="16-bit RGBA"),
        pytest.param(RGB_UINT16 * 16 + 7, RGB, id="12-bit"),
        pytest.param(RGB_UINT16[..., :1] * 8, GREY, id="11-bit grey"),
        pytest.param(RGB_UINT16, RGB, id="8-bit in 16"),
        pytest.param(RGB_UINT16 * 0, RGB * 0, id="black"),
    ],
)
def test_high_bit_depth_images_are_scaled_to_eight_bits(stored_values, expected, suffix, write_raster):
    path = write_raster(f"a{suffix}", stored_values)
    np.testing.assert_array_equal(read_image(path), expected)
    np.testing.assert_array_equal(read_image(Path("unused"), path.read_bytes()), expected)


@pytest.mark.parametrize(
    ("stored_values", "options"),
    [
        (np.dstack([RGB, RGB // 2]), {"interleave": "pixel"}),
        (np.dstack([RGB, RGB // 2]), {"interleave": "band"}),
        (RGB, {"photometric": "minisblack"}),
        (RGB, {"interleave": "band", "tiled": True, "compress": "lzw"}),
        (np.dstack([RGB, RGB[..., 0]]), {"photometric": "rgb", "alpha": "unspecified"}),
        (np.dstack([RGB_UINT16, RGB_UINT16]) * 16, {"bigtiff": "yes"}),
        (RGB, {"compress": "lerc"}),
        (RGB_UINT16 * 16, {"endianness": "big"}),
        (RGB.astype(np.float32) / 255, {}),
        (RGB.astype(np.int16) * 32, {}),
    ],
)
def test_tiff_layouts_and_dtypes_are_converted_to_rgb(stored_values, options, write_raster):
    np.testing.assert_array_equal(read_image(write_raster("a.tif", stored_values, **options)), RGB)


def test_colour_interpretation_sets_band_order(write_raster):
    path = write_raster("a.tif", RGB_UINT16[..., ::-1] * 16, transform=rasterio.Affine.scale(2, -2))
    with rasterio.open(path, "r+") as file:
        file.colorinterp = [rasterio.enums.ColorInterp[name] for name in ("blue", "green", "red")]
    np.testing.assert_array_equal(read_image(path), RGB)


def test_outliers_and_fill_values_do_not_affect_scaling(write_raster):
    stored_values = RGB_UINT16 * 16
    stored_values[:4], stored_values[4, 0] = 65535, 40000
    np.testing.assert_array_equal(np.asarray(read_image(write_raster("a.tif", stored_values)))[5:], RGB[5:])


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "uint16.png", "uint16.tif"])
def test_orientation_is_applied_once(name, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    grey = RGB[..., 0]
    stored_values = grey * np.uint16(257) if "uint16" in name else grey
    Image.fromarray(stored_values).save(tmp_path / name, exif=exif, **({"quality": 100} if "jpg" in name else {}))
    np.testing.assert_allclose(np.asarray(read_image(tmp_path / name), int), np.rot90(GREY, -1), atol=2)


@pytest.mark.parametrize(
    ("name", "stored_values"),
    [("a.jpg", RGB), ("a.png", RGB), ("a.tif", RGB), ("b.png", RGB_UINT16), ("b.tif", RGB_UINT16)],
)
@pytest.mark.parametrize("retained_fraction", [0, 0.01, 0.7])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF", "ignore:Truncated File")
def test_truncated_file_error_names_file(name, stored_values, retained_fraction, tmp_path, write_raster):
    content = write_raster(name, stored_values).read_bytes()
    (tmp_path / name).write_bytes(content[: int(retained_fraction * len(content))])
    with pytest.raises(ZooError, match=f"{name}.* damaged"):
        read_image(tmp_path / name)


@pytest.mark.parametrize(("name", "stored_values"), [("a.jpg", RGB), ("a.png", RGB_UINT16), ("a.tif", RGB_UINT16)])
def test_size_limit_is_checked_from_header(name, stored_values, write_raster, monkeypatch):
    content = write_raster(name, stored_values).read_bytes()
    monkeypatch.setattr(limits, "MAX_IMAGE_PIXELS", 700)
    with pytest.raises(ZooError, match="768 is over the limit of 700"):
        read_image(Path(name), content[:-100])


def test_missing_image_error_names_file(tmp_path):
    with pytest.raises(ZooError, match=r"There is no file .*missing\.jpg"):
        read_image(tmp_path / "missing.jpg")


def test_concurrent_reads_match_and_emit_no_warnings(write_raster, recwarn):
    paths = [write_raster(name, RGB_UINT16 * 257) for name in ("a.png", "a.tif")]
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(image, RGB) for image in pool.map(read_image, paths * 20))
    assert not recwarn.list
