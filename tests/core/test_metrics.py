import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics as sklearn_metrics

from zoo.core.metrics import Metrics


@pytest.mark.parametrize(("correct_count", "sample_count"), [(0, 42), (30, 42), (42, 42), (1, 1), (1, 3), (4900, 5000)])
def test_oa_interval_matches_scipy(correct_count, sample_count):
    metrics = Metrics.of(np.ones(sample_count, int), np.int64(np.arange(sample_count) < correct_count), "ab")
    expected = 100 * np.array(binomtest(correct_count, sample_count).proportion_ci(method="wilson"))
    assert metrics.oa_interval == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("class_count", "dtype"), [(2, np.int64), (7, np.int64), (40, np.uint8)])
def test_metrics_match_scikit_learn(class_count, dtype):
    rng = np.random.default_rng(class_count)
    truth = rng.choice(class_count, 5000, p=rng.dirichlet(np.full(class_count, 5))).astype(dtype)
    predicted = np.where(rng.random(5000) < 0.7, truth, rng.integers(class_count, size=5000)).astype(dtype)
    metrics = Metrics.of(truth, predicted, list(map(str, range(class_count))))
    precision, recall, _, sample_counts = sklearn_metrics.precision_recall_fscore_support(
        truth, predicted, average=None
    )

    assert metrics.oa == pytest.approx(100 * sklearn_metrics.accuracy_score(truth, predicted))
    assert metrics.aa == pytest.approx(100 * sklearn_metrics.balanced_accuracy_score(truth, predicted))
    assert metrics.kappa == pytest.approx(100 * sklearn_metrics.cohen_kappa_score(truth, predicted))
    assert np.array_equal(metrics.confusion, sklearn_metrics.confusion_matrix(truth, predicted))
    assert np.allclose(
        [class_metrics[1:] for class_metrics in metrics.per_class], np.c_[sample_counts, 100 * recall, 100 * precision]
    )


def test_recall_is_none_without_samples_and_precision_without_predictions():
    metrics = Metrics.of(np.array([0, 0, 1, 1]), np.array([0, 2, 0, 0]), "abc")
    assert [(class_metrics.recall, class_metrics.precision) for class_metrics in metrics.per_class[1:]] == [
        (0, None),
        (None, 0),
    ]
    assert metrics.aa == 25


def test_single_class_metrics_are_json_serialisable():
    metrics = Metrics.of(np.zeros(3, int), np.zeros(3, int), "ab")
    assert json.loads(json.dumps(metrics.to_dict(), allow_nan=False))["kappa"] == 0


def test_calibration_bins_hold_mean_confidence_accuracy_and_count():
    metrics = Metrics.of(np.zeros(4, int), np.array([0, 1, 0, 0]), "ab", np.array([0.52, 0.58, 0.9, 1.0]))
    assert np.allclose(metrics.calibration, [(55, 50, 2), (95, 100, 2)])


def test_cross_validated_metrics_are_marked_in_dict_and_repr():
    metrics = Metrics.of(np.array([0, 1]), np.array([0, 1]), "ab", cross_validated=True)
    assert list(metrics.to_dict()) == ["cross_validated"]
    assert "cross-validated" in repr(metrics)


def test_area_weighted_oa_weights_the_recalls_of_scored_classes():
    metrics = Metrics(tuple("abc"), np.array([(9, 1, 0), (5, 5, 0), (0, 0, 0)]), cross_validated=True)
    assert metrics.area_weighted_oa is None
    weighted_metrics = replace(metrics, mapped_areas=(300, 100, 50))
    assert weighted_metrics.area_weighted_oa == pytest.approx(80)
    assert repr(weighted_metrics).startswith("OA 70.00 (80.00 weighted by mapped area), AA")
