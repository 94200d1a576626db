import numpy as np
import pytest
import torch
from PIL import Image

from zoo.core.errors import ZooError
from zoo.images.class_names import match_class_names
from zoo.images.dataset import open_items

RGB_IMAGE = np.random.default_rng(0).integers(256, size=(6, 7, 3), dtype=np.uint8)


def load_image(image):
    return open_items([image], read_labels=False).images.load(0)


@pytest.mark.parametrize(
    "image",
    [
        Image.fromarray(RGB_IMAGE).convert("RGBA"),
        RGB_IMAGE / 255,
        RGB_IMAGE.astype(float),
        RGB_IMAGE.transpose(2, 0, 1),
        np.dstack([RGB_IMAGE, (RGB_IMAGE[..., 0] > 99) * np.uint8(255)]),
        torch.from_numpy(RGB_IMAGE).permute(2, 0, 1) / 255,
    ],
    ids=["pil", "fractions", "floats", "channels first", "alpha", "tensor"],
)
def test_all_input_types_give_same_image_and_digest(image):
    np.testing.assert_array_equal(load_image(image).decode(), RGB_IMAGE)
    assert load_image(image).digest == load_image(RGB_IMAGE).digest


def test_greyscale_is_converted_to_rgb():
    np.testing.assert_array_equal(load_image(RGB_IMAGE[..., 0]).decode(), RGB_IMAGE[..., [0, 0, 0]])


def test_digest_depends_on_shape():
    assert load_image(RGB_IMAGE).digest != load_image(RGB_IMAGE.reshape(7, 6, 3)).digest


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (RGB_IMAGE / 127 - 1, "Remove Normalize"),
        (np.full((6, 7), np.nan), "must lie in 0 to 1"),
        (np.zeros((2, 6, 7, 3)), r"shape \(2, 6, 7, 3\)"),
        ({"pixels": RGB_IMAGE}, "must be a path, a PIL image"),
    ],
)
def test_invalid_image_is_rejected(image, message):
    with pytest.raises(ZooError, match=message):
        load_image(image)


@pytest.mark.parametrize("label", [torch.tensor([0, 1]), 0.9, float("inf")])
def test_label_must_be_single_class(label):
    with pytest.raises(ZooError, match="one class name or integer"):
        open_items([(RGB_IMAGE, label)], read_labels=True)


def test_class_names_match_by_normalised_name_then_by_synonym():
    known_names = ["dense_residential", "harbor", "parking"]
    matches = match_class_names(["Dense Residential", "Port", "parking_lot", "Parking", "desert"], known_names)
    assert matches == {"Dense Residential": "dense_residential", "Port": "harbor", "Parking": "parking"}
