"""Images with more than three bands, or more than 8 bits."""

import json

import numpy as np
import pytest
import torch
from chips import SENTINEL_2_NAMES, draw_chips, write_chip, write_chip_directory
from PIL import Image
from samples import CLASS_COLOURS, write_image_directory

import zoo
from zoo.core.images.chip import BandSet
from zoo.core.images.chip_bands import find_visible_bands, resolve_selection
from zoo.images.chip_conversion import convert_domain
from zoo.images.data import open_domain
from zoo.images.dataset import load_image
from zoo.images.preprocessing import BandScaling, resize_channels

INFRARED_SPECTRA = {
    name: [1200, 900, 800, 700, 1000, 1800, 2100, near_infrared, 2400, 700, 12, short_wave, 900]
    for name, near_infrared, short_wave in [("crop", 3200, 1500), ("fallow", 2100, 1500), ("burnt", 2100, 2400)]
}
"""The classes differ only in B08 or in B11."""
VISIBLE_SPECTRA = {
    name: [1300, *(16 * value for value in rgb[::-1]), *[900] * 9] for name, rgb in CLASS_COLOURS.items()
}
FROZEN = {"backbone.trained": 0}


@pytest.fixture(scope="module")
def chip_source(tmp_path_factory):
    return write_chip_directory(tmp_path_factory.mktemp("chips"), INFRARED_SPECTRA, names=SENTINEL_2_NAMES)


@pytest.fixture(scope="module")
def chip_target(tmp_path_factory):
    return write_chip_directory(tmp_path_factory.mktemp("more"), INFRARED_SPECTRA, seed=1, names=SENTINEL_2_NAMES)


@pytest.fixture(scope="module")
def chip_model(create_model, chip_source, chip_target, tmp_path_factory):
    fitted_model = create_model(source=chip_source, target=chip_target, steps=30, settings=FROZEN).fit()
    assert fitted_model.evaluate().oa >= 95
    return zoo.load(fitted_model.save(tmp_path_factory.mktemp("run"), report=True))


def decode_images(model, data):
    images = convert_domain(open_domain(data), model.config.chips).images
    return np.stack([images.load(index).decode() for index in range(len(images))]).astype(int)


def test_classes_that_differ_only_in_infrared_are_separated(chip_model, chip_target, create_model, chip_source):
    assert chip_model.evaluate(chip_target).oa >= 95
    visible_target = zoo.Folder(chip_target, bands=["B02", "B03", "B04"])
    visible_model = create_model(source=chip_source, target=visible_target, steps=30, settings=FROZEN).fit()
    assert [chip_format.indices for chip_format in visible_model.config.chips.formats] == [(3, 2, 1)]
    assert visible_model.evaluate().oa < 70


def test_class_between_two_levels_of_one_band_is_separated(create_model):
    spectra = {str(level): [900] * 4 + [level] for level in (1000, 1400, 2000, 2800)}
    source, target = ([(values, name) for name, values in draw_chips(spectra, 6, seed)] for seed in (0, 1))
    assert create_model("source-only", target, source, 40, FROZEN).fit().evaluate().oa >= 85


def test_card_example_runs(chip_model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(chip_model.save(tmp_path))
    card = (tmp_path / "README.md").read_text()
    exec(card.split("```")[1].removeprefix("python"))
    assert capsys.readouterr().out.strip("[']\n") in INFRARED_SPECTRA
    assert "It reads bands B4, B3, B2, B1, B5" in card


def test_trainable_backbone_also_uses_infrared(create_model, chip_source, chip_target):
    settings = {"backbone.trained": 1}
    assert create_model(source=chip_source, target=chip_target, steps=15, settings=settings).fit().evaluate().oa >= 95


def test_prediction_is_the_same_alone_reordered_in_memory_and_by_tensor(chip_model, chip_target, tmp_path):
    expected = chip_model.predict(chip_target)
    chip = load_image(expected.paths[0]).load_chip()
    values = chip.values.astype(np.uint16)
    reordered_path = write_chip(tmp_path / "a.tif", values[::-1], SENTINEL_2_NAMES[::-1])
    for data in (expected.paths[0], reordered_path, values, values.transpose(1, 2, 0), torch.from_numpy(chip.values)):
        np.testing.assert_allclose(chip_model.predict(data).probabilities, expected.probabilities[:1], atol=2e-3)
    channels = BandScaling(chip_model.config.chips.formats[0])(torch.from_numpy(chip.values)[None])[0]
    with torch.no_grad():
        probabilities, _ = chip_model.classify_tensor(resize_channels(channels, 32, "bicubic")[None])
    np.testing.assert_allclose(probabilities, expected.probabilities[:1], atol=0.1)  # Extraction rounds RGB to 8 bits.


@pytest.mark.parametrize(
    ("convert", "names", "message"),
    [
        (lambda values: np.uint16(values[:10]), SENTINEL_2_NAMES[:10], "does not have the model's bands.*B11"),
        (lambda values: np.uint8(values[:3] / 16), None, "does not have the model's bands"),
        (lambda values: np.float32(values / 10_000), SENTINEL_2_NAMES, "not in the model's units"),
    ],
)
def test_other_bands_or_units_are_refused(chip_model, tmp_path, convert, names, message):
    with pytest.raises(zoo.ZooError, match=message):
        chip_model.predict(write_chip_directory(tmp_path, INFRARED_SPECTRA, 1, names=names, convert=convert))


def test_target_with_other_units_and_fewer_bands_is_matched(create_model, chip_source, tmp_path):
    indices = [11, 7, 1, 2, 3]
    names = [SENTINEL_2_NAMES[index] for index in indices]
    target = write_chip_directory(tmp_path, INFRARED_SPECTRA, 4, 1, names, lambda v: np.float32(v[indices] / 10_000))
    model = create_model("source-only", target, chip_source, 30, FROZEN).fit()
    target_format, source_format = model.config.chips.formats
    assert (target_format.indices, source_format.indices) == ((4, 3, 2, 1, 0), (3, 2, 1, 7, 11))
    np.testing.assert_allclose(np.multiply(target_format.white, 10_000), source_format.white)
    assert model.evaluate().oa == model.evaluate(target).oa == 100


@pytest.mark.parametrize("names", [SENTINEL_2_NAMES, None])
def test_13_bands_reach_an_rgb_model_as_red_green_blue(create_model, model, tmp_path, names):
    target = write_chip_directory(tmp_path, VISIBLE_SPECTRA, 2, names=names)
    for variant in (model, create_model(target=target)):
        colours = decode_images(variant, target).mean((1, 2))[::2]
        np.testing.assert_allclose(colours, list(CLASS_COLOURS.values()), rtol=0.15)
    assert model.evaluate(target).oa == 100


def test_unidentified_bands_need_a_selection(create_model, tmp_path):
    target = write_chip_directory(tmp_path, VISIBLE_SPECTRA, 2, convert=lambda values: np.uint16(values[:6]))
    with pytest.raises(zoo.ZooError, match=r"has 6 bands.*--bands"):
        create_model(target=target)
    selected_model = create_model(target=zoo.Folder(target, bands=[4, 3, 2]))
    np.testing.assert_allclose(decode_images(selected_model, target)[0].mean((0, 1)), CLASS_COLOURS["beach"], rtol=0.15)


def test_reordered_rgb_target_is_stored_and_leaves_the_source_unchanged(create_model, target):
    model = create_model(target=zoo.Folder(target, bands=[3, 2, 1]))
    assert [chip_format.indices for chip_format in model.config.chips.formats] == [(2, 1, 0), (0, 1, 2)]
    np.testing.assert_array_equal(decode_images(model, target)[0, ..., ::-1], Image.open(target / "beach/beach0.png"))


def test_16_bit_chips_share_one_stored_scale(create_model, model, tmp_path):
    spectra = {"bright": [3000] * 3, "dark": [400] * 3}
    source = write_chip_directory(tmp_path / "source", spectra, 4)
    dark_target = write_chip_directory(tmp_path / "target", {"dark": spectra["dark"]}, 2, seed=1)
    loaded_model = zoo.load(create_model(source=source, target=dark_target).fit().save(tmp_path / "run"))
    assert [chip_format.white for chip_format in loaded_model.config.chips.formats] == [(4095,) * 3]
    for variant in (loaded_model, model):
        np.testing.assert_allclose(decode_images(variant, dark_target).mean(), 400 / 4095 * 255, rtol=0.1)


@pytest.mark.parametrize(("level", "scale_count"), [(2500, 1), (12_000, 2)])
def test_brighter_target_does_not_saturate(create_model, tmp_path, level, scale_count):
    source = write_chip_directory(tmp_path / "source", {"a": [650] * 3, "b": [750] * 3}, 2)
    target = write_chip_directory(tmp_path / "target", {"a": [level] * 3}, 2)
    model = create_model(source=source, target=target)
    assert 100 < decode_images(model, target).mean() < 220
    assert len(model.config.chips.formats) == scale_count


def test_model_without_chip_config_converts_each_image_independently(run_directory, tmp_path):
    directory = zoo.load(run_directory).save(tmp_path / "run")
    config = json.loads((directory / "config.json").read_text())
    del config["chips"]
    (directory / "config.json").write_text(json.dumps(config))
    loaded_model = zoo.load(directory)
    assert "chips" not in loaded_model.config.model_dump()
    path = write_chip(tmp_path / "a.tif", np.uint16([100, 200, 400, 3000])[:, None, None].repeat(8, 1).repeat(8, 2))
    assert decode_images(loaded_model, path)[0, 0, 0].tolist() == [50, 100, 200]


def test_plain_images_keep_their_cache_key(create_model, target, tmp_path):
    model = create_model(target=write_chip_directory(tmp_path, VISIBLE_SPECTRA, 1))
    image = convert_domain(open_domain(target), model.config.chips).images.load(0)
    assert image.cache_key == image.digest


def test_fourth_8_bit_band_is_data_unless_it_is_a_mask(create_model, tmp_path):
    spectra = {"grass": [60, 120, 60, 200], "turf": [60, 120, 60, 60]}
    source = write_chip_directory(tmp_path / "infrared", spectra, 2, convert=lambda v: np.uint8(v.clip(0, 255)))
    assert create_model(source=source, target=None).config.chips.channel_count == 4
    for path in write_image_directory(tmp_path / "alpha", 2).rglob("*.png"):
        Image.open(path).convert("RGBA").save(path.with_suffix(".tif"))
        path.unlink()
    alpha_model = create_model(source=tmp_path / "alpha", target=None)
    assert (alpha_model.config.chips.channel_count, alpha_model.notes) == (3, [])


def test_decibels_and_no_data_in_memory(create_model):
    def draw_pairs(seed):
        pairs = [(-values, name) for name, values in draw_chips({"town": [5, 11], "water": [21, 27]}, 6, seed)]
        pairs[0][0][:, :4] = np.nan
        return pairs

    assert create_model(source=draw_pairs(0), target=draw_pairs(1), steps=20).fit().evaluate().oa == 100


@pytest.mark.parametrize("orientation", range(1, 9))
def test_chip_has_the_orientation_of_the_decoded_image(tmp_path, orientation):
    Image.fromarray(np.arange(6, dtype=np.uint16).reshape(2, 3)).save(tmp_path / "a.tif", tiffinfo={274: orientation})
    image = load_image(tmp_path / "a.tif")
    np.testing.assert_array_equal(image.load_chip().values[0], np.asarray(image.decode())[..., 0])


@pytest.mark.parametrize(
    ("names", "wavelengths", "expected"),
    [
        (["Blue", "Green", "Red", "NIR"], None, (2, 1, 0)),
        (["blue_band", "green_band", "red_band", "red edge"], None, (2, 1, 0)),
        (["B02", "B03", "B04", "B08"], None, (2, 1, 0)),
        ([f"SR_B{number}" for number in range(1, 8)], None, (3, 2, 1)),
        ([f"SR_B{number}" for number in (1, 2, 3, 4, 5, 7)], None, (2, 1, 0)),
        (["b1", "b2", "b3", "b4"], None, None),
        ([""] * 6, [842, 665, 630, 560, 490, 443], (1, 3, 4)),
        ([""] * 3, [842, 665, 560], None),
    ],
)
def test_visible_bands_are_identified(names, wavelengths, expected):
    assert find_visible_bands(BandSet.create(len(names), "integer", names, wavelengths), range(len(names))) == expected


def test_bands_are_selected_by_number_name_colour_and_wavelength():
    bands = BandSet.create(5, "integer", ["B02", "B03", "B04", "B08", "B11"], [490, 560, 665, 842, 1610])
    assert resolve_selection(bands, [1, "b3", "red", "850nm", "1.6 µm"], "a.tif") == (0, 1, 2, 3, 4)
    for selection, message in [([6], "no band 6"), (["2200nm"], "B2, B3"), ([4, "B08"], "more than once")]:
        with pytest.raises(zoo.ZooError, match=message):
            resolve_selection(bands, selection, "a.tif")
