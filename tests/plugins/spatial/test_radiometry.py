import numpy as np
import pytest

from zoo.core.raster.gaps import FactorModel
from zoo.core.raster.neighbourhoods import sample_neighbourhoods
from zoo.plugins.spatial.radiometry import RadiometricCorrector

CLASS_MEANS = np.array([[100, 300, 200], [400, 150, 500], [250, 600, 90]])
GAIN, OFFSET = np.array([0.8, 0.9, 1.1], "float32"), np.array([70, 50, -20], "float32")


def draw_neighbourhoods(shares, seed):
    rng = np.random.default_rng(seed)
    means = CLASS_MEANS[rng.choice(3, 1500, p=shares)] + rng.normal(0, 12, (1500, 3))
    return (means[:, None] + rng.normal(0, 8, (1500, 25, 3))).astype("float32")


@pytest.fixture(scope="module")
def corrector():
    corrector = RadiometricCorrector(3)
    corrector.fit(draw_neighbourhoods((0.34, 0.33, 0.33), 0))
    return corrector


@pytest.mark.parametrize("shares", [(0.34, 0.33, 0.33), (0.8, 0.1, 0.1), (0.5, 0.5, 0)])
def test_recovers_gain_and_offset_at_any_class_shares(corrector, shares):
    original = draw_neighbourhoods(shares, 1)
    correction = corrector.estimate(original * GAIN + OFFSET)
    assert np.abs(correction.apply(original * GAIN + OFFSET) - original).mean() < 8
    assert correction.reliability > 0.99
    assert correction.invert().apply(correction.apply(original)) == pytest.approx(original, abs=0.01)


def test_single_class_is_not_corrected(corrector):
    assert corrector.estimate(draw_neighbourhoods((0, 0, 1), 1)) is None


def test_large_offset_is_unreliable(corrector):
    assert corrector.estimate(draw_neighbourhoods((0.34, 0.33, 0.33), 1) + 5000).reliability < 0.2


def test_neighbourhoods_exclude_nodata():
    values = np.arange(40 * 30, dtype="float32").reshape(40, 30, 1)
    values[10:, 12:] = np.nan
    sample = sample_neighbourhoods(values)[..., 0]
    assert len(sample) == 18 * 4 + 3 * 9
    assert (sample - sample[:, :1] == (30 * np.arange(5)[:, None] + np.arange(5)).ravel()).all()


def test_regression_matches_least_squares():
    rng = np.random.default_rng(0)
    spectra = rng.normal(size=(4000, 8)) @ rng.normal(size=(8, 8)) + 5
    responses = np.kron(np.eye(2), np.full(4, 0.25))
    measured = spectra @ responses.T
    matrix, offset = FactorModel.fit(spectra.astype("float32")).compute_regression(responses)
    expected = np.linalg.lstsq(np.column_stack([measured, np.ones(4000)]), spectra)[0]
    assert np.vstack([matrix, offset]) == pytest.approx(expected, abs=0.05)
