import numpy as np
import pytest
from class_maps import build_class_map
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio.features import sieve
from scipy import ndimage
from skimage.measure import label

from zoo.core.errors import ZooError
from zoo.core.pixels import sieve as sieve_module


def compute_region_sizes(class_numbers):
    """Returns the size of each pixel's region."""
    regions = label(class_numbers, connectivity=1)
    return np.bincount(regions.ravel())[regions]


def create_speckled_numbers(seed, size=(70, 90)):
    rng = np.random.default_rng(seed)
    numbers = ndimage.gaussian_filter(rng.normal(size=(3, *size)), (0, 4, 4)).argmax(0) + 1
    return np.where(rng.random(size) < 0.3, rng.integers(1, 4, size), numbers)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(2, 20), st.sampled_from([16, 37, 2048]))
def test_small_regions_are_merged_and_large_ones_kept_at_any_tile_size(seed, min_pixels, tile_size):
    numbers = create_speckled_numbers(seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sieve_module, "TILE_SIZE", tile_size)
        patch.setattr(sieve_module, "MIN_MARGIN", 0)
        sieved = build_class_map(numbers, ids=(1, 2, 3)).sieve(min_pixels).classes
    is_large = compute_region_sizes(numbers) >= min_pixels
    assert compute_region_sizes(sieved).min() >= min_pixels
    assert np.array_equal(sieved[is_large], numbers[is_large])


def test_pixels_that_one_gdal_pass_reassigns_get_same_class():
    numbers = create_speckled_numbers(0).astype(np.uint8)
    expected = sieve(numbers, 6)
    is_settled = compute_region_sizes(expected) >= 6
    sieved = build_class_map(numbers, ids=(1, 2, 3)).sieve(6).classes
    assert np.array_equal(sieved[is_settled], expected[is_settled])


def test_map_without_large_region_is_sieved():
    numbers = np.random.default_rng(0).integers(1, 4, (60, 60))
    assert compute_region_sizes(numbers).max() < 100
    assert compute_region_sizes(build_class_map(numbers).sieve(100).classes).min() >= 100


def test_pixels_without_class_are_unchanged_and_reassigned_confidence_is_bounded():
    numbers = np.array([[1, 1, 1, 0, 3], [1, 2, 1, 0, 0], [1, 1, 1, 3, 2]])
    confidence = np.full(numbers.shape, 0.7)
    confidence[2, 3:] = 0.45, 0.3
    class_map = build_class_map(numbers, confidence, threshold=0.4)
    sieved = class_map.sieve(3)
    assert sieved.classes.tolist() == [[2, 2, 2, 0, 10], [2, 2, 2, 0, 0], [2, 2, 2, 2, 0]]
    expected = np.where(numbers, confidence, np.nan)
    expected[1, 1] = 1 - 0.7
    np.testing.assert_allclose(sieved.confidence, expected, atol=1e-6)
    assert sieved.counts().tolist() == [4, 10, 0, 1]
    assert (class_map.classes[1, 1], sieved.threshold) == (6, 0.4)


@pytest.mark.parametrize("size", [(1, 1), (1, 5), (5, 1)])
def test_map_smaller_than_min_pixels_is_unchanged(size):
    for min_pixels in (5, 6):
        assert (build_class_map(np.ones(size, int)).sieve(min_pixels).classes == np.full(size, 2)).all()


@pytest.mark.parametrize("min_pixels", [0, 2.5, "4", 10**7])
def test_invalid_min_pixels_is_refused(min_pixels):
    with pytest.raises(ZooError, match="min_pixels must be an integer from 1"):
        build_class_map(np.ones((3, 3), int)).sieve(min_pixels)
