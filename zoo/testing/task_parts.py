"""Checks of features, classifiers and refiners, whose interfaces depend on the task."""

import numpy as np
import torch
from torch import Tensor, nn

from zoo.core.images.interfaces import Descriptor, ImageRefiner
from zoo.core.pixels.corrector import Corrector
from zoo.core.pixels.interfaces import (
    ClassifierSample,
    FeatureClassifier,
    LabelledPixels,
    Refiner,
    TilePart,
    Transform,
    TuningSample,
    select_valid_pixels,
)
from zoo.core.raster.cube import FloatArray
from zoo.testing.checker import PartChecker, is_close
from zoo.testing.synthetic import generate_scene

NO_DATA_PIXEL = 3, 4
"""The row and column that are set to NaN in the test tile."""


def check_features(checker: PartChecker) -> None:
    part = checker.build_part(nn.Module)
    if isinstance(part, Transform):
        _check_transform(checker, part)
    elif isinstance(part, Descriptor):
        _check_descriptor(checker, part)
    else:
        raise checker.create_error(
            "must be a Transform (zoo.core.pixels.interfaces) or a Descriptor (zoo.core.images.interfaces)."
        )


def check_refiner(checker: PartChecker) -> None:
    part = checker.build_part(nn.Module)
    if isinstance(part, Refiner):
        _check_pixel_refiner(checker, part)
    elif isinstance(part, ImageRefiner):
        _check_image_refiner(checker, part)
    else:
        raise checker.create_error(
            "must be a Refiner (zoo.core.pixels.interfaces) or an ImageRefiner (zoo.core.images.interfaces)."
        )


def check_corrector(checker: PartChecker) -> None:
    corrector, band_count = checker.build_part(Corrector), checker.get_size("channels")
    neighbourhoods = (torch.rand(400, 1, band_count) + 0.01 * torch.randn(400, 25, band_count)).numpy()
    checker.stage = "being fitted to an empty sample"
    corrector.fit(neighbourhoods[:0])
    checker.stage = f"being fitted to neighbourhoods of shape {neighbourhoods.shape}"
    corrector.fit(neighbourhoods.copy())
    checker.stage = "estimating a correction"
    corrector.estimate(neighbourhoods[:0])

    def correct(module: Corrector) -> Tensor:
        shifted = 2 * neighbourhoods + 3
        correction = module.estimate(shifted.copy())
        if correction:
            checker.assert_true((correction.gain > 0).all(), "must return positive gains.")
            checker.assert_true(0 <= correction.reliability <= 1, "must return a reliability in [0, 1].")
        return torch.from_numpy(correction.apply(shifted) if correction else shifted)

    checker.check_tensor("corrected neighbourhoods", correct(corrector), neighbourhoods.shape)
    checker.check_state_round_trip(corrector, correct)


def check_classifier(checker: PartChecker) -> None:
    classifier, class_count = checker.build_part(FeatureClassifier), checker.get_size("classes")
    classes = np.arange(8 * class_count) % (class_count - 1)  # The last class has no sample.
    class_means = torch.randn(class_count, checker.get_size("features")).numpy()
    features = class_means[classes] + 0.1 * torch.randn(len(classes), 1).numpy()
    checker.stage = "being fitted with one class absent"
    class_counts = np.bincount(classes, minlength=class_count)
    classifier.fit(ClassifierSample(features, classes, np.arange(len(classes)), class_counts, features + 0.01))
    checker.stage = f"classifying features of shape {features.shape}"
    batch = torch.from_numpy(features)
    probabilities, familiarity = classifier.forward(batch.clone())
    checker.check_tensor("probabilities (B, classes)", probabilities, (len(classes), class_count))
    checker.check_tensor("familiarity (B,)", familiarity, (len(classes),))
    _check_probabilities(checker, probabilities)
    checker.assert_true(((familiarity >= 0) & (familiarity <= 1)).all(), "must return a familiarity in [0, 1].")
    checker.assert_true((probabilities.argmax(1) < class_count - 1).all(), "predicts a class that has no samples.")
    checker.check_state_round_trip(classifier, lambda module: module.forward(batch.clone()).probabilities)


def _check_transform(checker: PartChecker, transform: Transform) -> None:
    spectra = _check_fit_and_reduce(checker, transform)
    features = transform.weighted(transform.forward(transform.reduce(spectra.copy())))
    width = checker.check_int_attribute(transform, "width")
    _check_tile(checker, "features (h, w, self.width)", features, spectra, width)
    checker.check_state_round_trip(transform, lambda module: module.forward(module.reduce(spectra.copy())))


def _check_pixel_refiner(checker: PartChecker, refiner: Refiner) -> None:
    spectra, class_count = _check_fit_and_reduce(checker, refiner), checker.get_size("classes")
    labels = generate_scene(1, class_count)[1] - 1
    rows, cols = np.indices(labels.shape)[:, 1::6, 1::3].reshape(2, -1)
    training_pixels = LabelledPixels(rows, cols, labels[rows, cols], np.arange(len(rows)))
    unrefined = (torch.randn(*labels.shape, class_count) + torch.eye(class_count)[labels]).softmax(2).numpy()
    unrefined[NO_DATA_PIXEL] = np.nan
    checker.stage = "being tuned"
    refiner.tune([TuningSample(refiner.reduce(spectra.copy()), spectra.copy(), training_pixels)], class_count)
    for pixels in (LabelledPixels.create_empty(), training_pixels):
        checker.stage = f"refining a tile with {len(pixels.rows)} training pixels"
        refined = refiner.forward(unrefined.copy(), refiner.reduce(spectra.copy()), pixels)
        _check_tile(checker, "probabilities (h, w, classes)", refined, spectra, class_count)
        _check_probabilities(checker, torch.from_numpy(select_valid_pixels(refined)))
    checker.check_state_round_trip(
        refiner, lambda module: module.forward(unrefined.copy(), module.reduce(spectra.copy()), training_pixels)
    )


def _check_fit_and_reduce(checker: PartChecker, part: TilePart) -> FloatArray:
    """Fits `part`, checks its `reduce`, and returns the spectra (h, w, bands) that it was fitted to."""
    spectra, _ = generate_scene(checker.get_size("channels"), checker.get_size("classes"))
    spectra[NO_DATA_PIXEL] = np.nan
    checker.check_int_attribute(part, "margin", minimum=0)
    checker.stage = f"processing a tile of shape {spectra.shape} with one NaN pixel"
    part.fit([spectra.copy()])
    reduced = part.reduce(spectra.copy())
    reduced_width = checker.check_int_attribute(part, "reduced_width")
    _check_tile(checker, "a tile (h, w, self.reduced_width)", reduced, spectra, reduced_width)
    checker.assert_true(
        is_close(part.reduce(spectra[5:7].copy()), reduced[5:7]),
        "has a `reduce` whose output depends on other pixels of the tile. "
        "Compute statistics in `fit`, and read neighbouring pixels in `forward`.",
    )
    return spectra


def _check_tile(checker: PartChecker, description: str, tile: FloatArray, spectra: FloatArray, width: int) -> None:
    """Checks that `tile` is a float32 array (h, w, `width`) with the size and no-data pixels of `spectra`."""
    checker.assert_true(
        isinstance(tile, np.ndarray) and tile.dtype == np.float32, f"must return {description} as a float32 array."
    )
    expected_shape = (*spectra.shape[:2], width)
    checker.assert_true(
        tile.shape == expected_shape, f"returned {description} of shape {tile.shape}; expected {expected_shape}."
    )
    checker.assert_true(
        (np.isfinite(tile) == np.isfinite(spectra[..., :1])).all(),
        f"must return {description} with NaN at no-data pixels, and finite values elsewhere.",
    )


def _check_descriptor(checker: PartChecker, descriptor: Descriptor) -> None:
    images, width = torch.rand(4, 3, 32, 32), checker.check_int_attribute(descriptor, "width")
    images[-1] = 0
    checker.stage = f"processing images of shape {tuple(images.shape)}, including an all-zero image"
    checker.check_tensor("features (B, self.width)", descriptor.eval()(images), (len(images), width))
    checker.check_state_round_trip(descriptor, lambda module: module(images))
    checker.check_batch_independence(descriptor, descriptor, images)


def _check_image_refiner(checker: PartChecker, refiner: ImageRefiner) -> None:
    class_count = checker.get_size("classes")
    target_labels = torch.arange(20 * class_count) % class_count
    source_labels = target_labels[class_count:]
    centroids = torch.randn(class_count, checker.get_size("features"))
    target_features, source_features = (
        centroids[labels] + torch.randn_like(centroids[labels]) for labels in (target_labels, source_labels)
    )
    arguments = (target_features @ centroids.T).softmax(1), target_features, source_features, source_labels
    image_count = len(target_features)
    for is_uniform in (False, True):
        checker.stage = f"refining {image_count} images with uniform={is_uniform}"
        refined = refiner(*arguments, is_uniform)
        checker.check_tensor("probabilities (N, classes)", refined, (image_count, class_count))
        _check_probabilities(checker, refined)
    checker.check_state_round_trip(refiner, lambda module: module(*arguments, False))


def _check_probabilities(checker: PartChecker, probabilities: torch.Tensor) -> None:
    """Checks that each row of `probabilities` (N, classes) is non-negative and sums to 1, within tolerance."""
    row_sums = probabilities.sum(1)
    checker.assert_true(
        probabilities.min() > -1e-3 and (row_sums - 1).abs().max() < 1e-2,
        f"must return non-negative probabilities that sum to 1. The minimum is {probabilities.min():.3g}, and the sums "
        f"range from {row_sums.min():.3g} to {row_sums.max():.3g}.",
    )
