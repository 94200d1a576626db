import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from zoo.core.estimation import StratifiedSample, allocate_sample


def test_standard_errors_match_per_stratum_formulas_when_strata_differ_from_map_classes():
    """The data is the numerical example of Stehman (2014). The variance is its equation for a ratio, written out."""
    mapped = np.array(list("AAAAAAABBB" "ABBBBBBBBB" "BBCCCCCCBB" "DDDDDDDDDD"))  # fmt: skip
    truth = np.array(list("AAAAACBABC" "ABBBBBAABB" "CCCCCDDBBA" "DDDDDDDCCB"))  # fmt: skip
    areas, is_any = np.array([40_000.0, 30_000, 20_000, 10_000]), np.ones(40, bool)
    sample, is_correct_b = StratifiedSample(np.arange(40) // 10, areas), (mapped == "B") & (truth == "B")
    cases = [(truth == "A", is_any, 0.35), (truth == mapped, is_any, 0.63), (is_correct_b, mapped == "B", 27 / 47)]
    for numerator, denominator, ratio in [*cases, (is_correct_b, truth == "B", 27 / 34)]:
        covariances = [np.cov(y, x) for y, x in zip(numerator.reshape(4, 10), denominator.reshape(4, 10), strict=True)]
        variances = np.array([c[0, 0] + ratio**2 * c[1, 1] - 2 * ratio * c[0, 1] for c in covariances])
        standard_error = np.sqrt(areas**2 @ variances / 10) / (areas @ denominator.reshape(4, 10).mean(1))
        assert sample.estimate_ratio(numerator, denominator) == pytest.approx((ratio, 1.96 * standard_error))
    assert sample.estimate_ratio(truth == "E", truth == "E") is None


@pytest.mark.parametrize("omission_rate", [0.001, 0.003, 0.005])
def test_interval_of_a_rare_class_allows_for_unseen_omissions(omission_rate):
    """The class is 80% of a stratum of 0.5% of the area. Most samples see none of it in the other stratum."""
    strata, areas = np.repeat([0, 1], [50, 250]), np.array([0.005, 0.995])
    sample, rates, is_any = StratifiedSample(strata, areas), np.array([0.8, omission_rate]), np.ones(300, bool)
    coverage = np.zeros(2)
    for is_true in np.random.default_rng(0).random((400, 300)) < rates[strata]:
        estimates = sample.estimate_ratio(is_true, is_any), sample.estimate_ratio(is_true, is_any, (~is_true, is_any))
        coverage += [(abs(value - areas @ rates) <= ci95) / 400 for value, ci95 in estimates]
    assert coverage[0] < 0.8
    assert coverage[1] > 0.95


def test_allocation_is_proportional_above_the_minimum():
    sizes = allocate_sample(640, np.array([200.0, 150, 3200, 6450, 0]), np.array([640, 40, 640, 640, 0]), 75)
    assert sizes.tolist() == [75, 40, 174, 351, 0]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 60), min_size=1, max_size=6), st.integers(2, 10), st.floats(0, 1))
def test_allocation_sums_to_count_within_the_bounds(capacities, minimum, fraction):
    capacities = np.array(capacities)
    lower_bounds = np.minimum(capacities, minimum)
    count = int(lower_bounds.sum() + fraction * (capacities - lower_bounds).sum())
    sizes = allocate_sample(count, capacities + 1.0, capacities, minimum)
    assert sizes.sum() == count
    assert ((lower_bounds <= sizes) & (sizes <= capacities)).all()
