"""The check of a calibrator, which estimates the confidence of an image model."""

import torch

from zoo.core.images.interfaces import UNLABELLED, Calibrator, DomainSample
from zoo.testing.checker import PartChecker, is_close


def check_calibrator(checker: PartChecker) -> None:
    calibrator, class_count = checker.build_part(Calibrator), checker.get_size("classes")
    centroids, labels = (
        torch.randn(class_count, checker.get_size("features")),
        torch.arange(20 * class_count) % class_count,
    )
    source, target = (centroids[labels] + torch.randn_like(centroids[labels]) for _ in range(2))
    probabilities = (target @ centroids.T).softmax(1)
    train_labels = labels.where(torch.arange(len(labels)) == 1, UNLABELLED)
    for count in (1, len(labels)):
        checker.stage = f"being fitted to {count} target images"
        calibrator.fit(DomainSample(source, labels, target[:count], train_labels[:count], probabilities[:count]))
        confidence = calibrator.eval()(target, probabilities)
        checker.check_tensor("confidence (B,)", confidence, (len(labels),))
        checker.assert_true(((confidence >= 0) & (confidence <= 1)).all(), "must return a confidence in [0, 1].")
    checker.assert_true(
        is_close(calibrator(target[:2], probabilities[:2]), confidence[:2]),
        "has an output that depends on other images of the batch. Compute statistics in `fit`.",
    )
    checker.check_state_round_trip(calibrator, lambda module: module(target, probabilities))
