"""`matched-propagation` and the `open-set` calibrator, on Gaussian classes whose means differ between the domains."""

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

import zoo
from zoo.core.images.interfaces import UNLABELLED, DomainSample
from zoo.plugins.propagation.matching import DomainMatching, apply_whitening

CLASS_COUNT, WIDTH = 6, 48
KNOWN_SIZES = (40,) * CLASS_COUNT


def draw_domains(target_sizes, shift=0.7, noise=1.5, seed=0, image_seed=0):
    """Returns a sample with 15 source images per class, and the target's labels. Classes from 6 are unknown."""
    generator = torch.Generator().manual_seed(seed)
    means, offsets = torch.randn(2, CLASS_COUNT + 2, WIDTH, generator=generator)
    source_labels = torch.arange(CLASS_COUNT).repeat_interleave(15)
    source = means[source_labels] + noise * torch.randn(len(source_labels), WIDTH, generator=generator)
    labels = torch.repeat_interleave(torch.tensor(target_sizes))
    generator.manual_seed(1000 + image_seed)
    target = (means + shift * offsets)[labels] + noise * torch.randn(len(labels), WIDTH, generator=generator)
    source_means = source.view(CLASS_COUNT, 15, WIDTH).mean(1)
    probabilities = (-torch.cdist(target, source_means).square() / 8).softmax(1)
    return DomainSample(source, source_labels, target, torch.full_like(labels, UNLABELLED), probabilities), labels


def refine_sample(sample):
    return zoo.build("refiner", "matched-propagation").refine_sample(sample, False)


def fit_calibrator(sample):
    """Returns the calibrator, and the refined probabilities."""
    calibrator, refined = (
        zoo.build("calibrator", "open-set", features=WIDTH, classes=CLASS_COUNT),
        refine_sample(sample),
    )
    calibrator.fit(sample._replace(probabilities=refined))
    return calibrator, refined


def compute_accuracy(probabilities, labels):
    return (probabilities.argmax(1) == labels)[labels < CLASS_COUNT].float().mean().item()


def test_confidence_follows_accuracy():
    for noise, accuracy_range, tolerance in ((1, (0.95, 1), 0.1), (3.5, (0, 0.6), 0.25)):
        results = []
        for seed in range(4):
            sample, labels = draw_domains(KNOWN_SIZES, noise=noise, seed=seed)
            calibrator, refined = fit_calibrator(sample)
            results.append((compute_accuracy(refined, labels), calibrator(sample.target, refined).mean().item()))
        accuracy, confidence = np.mean(results, 0)
        assert accuracy_range[0] <= accuracy <= accuracy_range[1]
        assert confidence == pytest.approx(accuracy, abs=tolerance)


@pytest.mark.parametrize("target_sizes", [(60, 60), (80, 40, 20, 10, 5, 3)], ids=["two classes", "long tail"])
def test_skewed_target_with_few_source_images_is_no_worse_than_without_adaptation(target_sizes):
    for seed in range(4):
        sample, labels = draw_domains(target_sizes, shift=1.2, seed=seed)
        assert compute_accuracy(refine_sample(sample), labels) >= compute_accuracy(sample.probabilities, labels) - 0.02


def test_unknown_classes_get_low_confidence_and_cost_known_classes_nothing():
    sample, labels = draw_domains((*KNOWN_SIZES, 40, 40))
    calibrator, refined = fit_calibrator(sample)
    confidence, is_known = calibrator(sample.target, refined), labels < CLASS_COUNT
    assert roc_auc_score(is_known, confidence) > 0.9
    assert confidence[~is_known].median() < 0.5 < 0.8 < confidence[is_known].median()
    closed_sample, closed_labels = draw_domains(KNOWN_SIZES)
    assert compute_accuracy(refined, labels) >= compute_accuracy(refine_sample(closed_sample), closed_labels) - 0.03


def test_class_that_appears_only_after_fitting_gets_low_confidence():
    calibrator, _ = fit_calibrator(draw_domains(KNOWN_SIZES)[0])
    sample, labels = draw_domains((*KNOWN_SIZES, 40, 40), image_seed=1)
    confidence = calibrator(sample.target, sample.probabilities)
    assert confidence[labels >= CLASS_COUNT].median() < 0.5 < 0.8 < confidence[labels < CLASS_COUNT].median()


def test_training_labels_correct_their_clusters():
    sample, labels = draw_domains(KNOWN_SIZES, shift=3, seed=1)
    is_labelled = torch.arange(len(labels)) % 20 == 0
    refined = refine_sample(sample._replace(train_labels=labels.where(is_labelled, UNLABELLED)))
    assert torch.equal(refined.argmax(1)[is_labelled], labels[is_labelled])
    assert compute_accuracy(refined, labels) > compute_accuracy(refine_sample(sample), labels) + 0.15


def test_density_counts_each_source_images_nearest_target_images():
    sample, _ = draw_domains(KNOWN_SIZES)
    matching = DomainMatching.from_sample(sample, 10)
    source, target = (apply_whitening(rows, matching.whitening).numpy() for rows in (sample.source, sample.target))
    expected = np.zeros((len(target), CLASS_COUNT))
    for features, label in zip(source, sample.source_labels, strict=True):
        expected[np.argsort(target @ features / np.linalg.norm(target, axis=1))[-10:], label] += 1
    np.testing.assert_allclose(matching.density, expected / expected.sum(1).mean(), atol=1e-5)


def test_calibrator_stores_no_mean_of_few_target_images():
    sample, _ = draw_domains((40, 40, 2), shift=0, noise=0.5)
    calibrator, _ = fit_calibrator(sample)
    assert calibrator.class_axes[1].any(1).tolist() == [True, True, False, False, False, False]
