from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from zoo.core.errors import ZooError
from zoo.core.interfaces import Preprocessing
from zoo.core.runtime.device import Runtime
from zoo.images.cache import FeatureCache
from zoo.images.dataset import open_items
from zoo.images.extraction import CachedExtractor

IMAGES = np.random.default_rng(0).integers(256, size=(5, 8, 8, 3), dtype=np.uint8)
PREPROCESSING = Preprocessing(8)


class CountingDescriptor(nn.Module):
    def __init__(self, gain=1.0):
        super().__init__()
        self.gain, self.image_count = nn.Parameter(torch.tensor(gain)), 0

    def forward(self, images):
        self.image_count += len(images)
        return self.gain * images.mean((2, 3))


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("ZOO_CACHE_GB", raising=False)
    return tmp_path / "cache"


def extract_features(images=IMAGES, gain=1.0, settings="", preprocessing=PREPROCESSING, int8=False, precision="fp32"):
    """Returns the features of `images`, and the number of cache misses."""
    descriptor, dataset = CountingDescriptor(gain), open_items(images, read_labels=False).images
    encoder = SimpleNamespace(parts={settings: descriptor}, preprocessing=preprocessing, int8=int8)
    extractor = CachedExtractor(encoder, Runtime.create("cpu", precision))
    (features,) = extractor.extract_features([dataset.load(index) for index in range(len(dataset))])
    return features, descriptor.image_count


def test_only_uncached_images_are_computed():
    assert extract_features(IMAGES[[3, 1]])[1] == 2
    for expected_count in (3, 0):
        features, computed_count = extract_features()
        assert computed_count == expected_count
        np.testing.assert_allclose(features, IMAGES.mean((1, 2)) / 255, atol=1e-3)


def test_key_depends_on_content_and_not_on_path(tmp_path):
    first_path, second_path = tmp_path / "a.png", tmp_path / "b.png"
    Image.fromarray(IMAGES[0]).save(first_path)
    assert extract_features([first_path])[1] == 1
    assert extract_features([first_path.rename(second_path)])[1] == 0
    Image.fromarray(IMAGES[1]).save(second_path)
    assert extract_features([second_path])[1] == 1


@pytest.mark.parametrize(
    "options",
    [
        {"gain": 2.0},
        {"settings": "other"},
        {"precision": "bf16"},
        {"preprocessing": PREPROCESSING._replace(size=4)},
        {"preprocessing": PREPROCESSING._replace(mean=(0, 0, 0))},
        {"preprocessing": PREPROCESSING._replace(interpolation="bilinear")},
    ],
)
def test_key_depends_on_weights_settings_preprocessing_and_precision(options):
    extract_features()
    assert extract_features(**options)[1] == 5
    assert extract_features()[1] == 0


@pytest.mark.parametrize(("supports_int8", "expected_count"), [(True, 5), (False, 0)])
def test_key_depends_on_whether_cpu_supports_int8(monkeypatch, supports_int8, expected_count):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_vnni": supports_int8})
    extract_features()
    assert extract_features(int8=True)[1] == expected_count


def test_key_depends_on_whether_int8_applies_to_avx2(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True})
    extract_features()
    assert [extract_features(int8=value)[1] for value in (True, "avx2")] == [0, 5]


def test_size_limit_evicts_least_recently_used_entries(monkeypatch):
    monkeypatch.setenv("ZOO_CACHE_GB", str(1 / 1024))
    cache = FeatureCache()
    cache.put({b"in use": b"x"})
    for batch_index in range(12):
        cache.put({bytes([batch_index, index]): bytes(16_000) for index in range(16)})
        assert cache.get([b"in use"])
    assert cache.path.stat().st_size < 1.5 * 2**20
    assert list(cache.get([bytes([0, 0]), bytes([11, 0])])) == [bytes([11, 0])]


def test_zero_size_disables_cache(cache_directory, monkeypatch):
    monkeypatch.setenv("ZOO_CACHE_GB", "0")
    assert [extract_features()[1], extract_features()[1]] == [5, 5]
    assert not cache_directory.exists()


@pytest.mark.parametrize(
    "corrupt_content",
    [
        lambda content: b"?" * len(content),
        lambda content: content[:5000],
        lambda content: content[:4096] + bytes(len(content) - 4096),
    ],
    ids=["overwritten", "truncated", "zeroed"],
)
def test_corrupt_cache_file_warns_and_recomputes(caplog, corrupt_content):
    expected, path = extract_features()[0], FeatureCache().path
    path.write_bytes(corrupt_content(path.read_bytes()))
    features, computed_count = extract_features()
    assert torch.equal(features, expected)
    assert computed_count == 5
    assert [str(path) in message for message in caplog.messages] == [True]


def test_unwritable_cache_directory_warns_and_recomputes(cache_directory, caplog):
    cache_directory.write_text("a file")
    assert extract_features()[1] == 5
    assert "without the feature cache" in caplog.text


def test_invalid_cache_size_raises_descriptive_error(monkeypatch):
    monkeypatch.setenv("ZOO_CACHE_GB", "4GB")
    with pytest.raises(ZooError, match="must be a number of gigabytes"):
        FeatureCache()


def test_overflowing_features_are_rejected():
    with pytest.raises(ZooError, match="not finite"):
        extract_features(gain=1e9)
