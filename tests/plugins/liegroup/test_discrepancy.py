from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg
import torch
from scipy.spatial.distance import pdist

from zoo.core.interfaces import Outputs
from zoo.registry.factory import build

LABELS, PREDICTED_CLASSES = torch.tensor([0, 1, 2, 0, 1]), torch.tensor([0, 1, 1, 0])


def create_batches(shape):
    def create_batch(classes, scale):
        batch_size = len(classes)
        logits = torch.rand(batch_size, 3).double() + 2 * torch.eye(3)[classes]
        return Outputs(
            torch.randn(batch_size, 4).double(), logits, map=scale * torch.randn(batch_size, *shape).double()
        )

    return replace(create_batch(LABELS, 1), labels=LABELS), create_batch(PREDICTED_CLASSES, 2)


def compute_log_covariances(maps, size):
    pooled = maps.numpy().reshape(len(maps), size, maps.shape[1] // size, -1).mean(2)
    covariances = [np.cov(x) for x in pooled]
    regularised = [covariance + (1e-4 * covariance.trace() / size + 1e-6) * np.eye(size) for covariance in covariances]
    return np.stack([scipy.linalg.logm(covariance).ravel() for covariance in regularised])


def compute_expected_loss(alignment_name, source, target, logits):
    bandwidth = pdist(np.vstack([source, target]), "sqeuclidean").mean()

    def compute_kernel_distance(a, b):
        return sum(2 - 2 * np.exp(-((a - b) ** 2).sum() / (bandwidth * 2.0**power)) for power in range(-2, 3))

    if alignment_name == "lgmmd":
        return compute_kernel_distance(source.mean(0), target.mean(0))
    probabilities = logits.softmax(1).numpy()
    means = [
        (source[LABELS.numpy() == label].mean(0), np.average(target, 0, probabilities[:, label])) for label in (0, 1)
    ]
    return np.mean([compute_kernel_distance(a, b) for a, b in means])


@pytest.fixture(params=["lgmmd", "lgcmmd"])
def alignment_name(request):
    return request.param


@pytest.mark.parametrize(
    ("shape", "size"),
    [((3, 4, 4), 3), ((32, 7, 7), 16), ((8, 3, 3), 4)],
    ids=["all channels", "many channels", "few positions"],
)
def test_loss_is_distance_between_intrinsic_means(alignment_name, shape, size):
    source, target = create_batches(shape)
    expected = compute_expected_loss(
        alignment_name,
        compute_log_covariances(source.map, size),
        compute_log_covariances(target.map, size),
        target.logits,
    )
    assert build("alignment", alignment_name)(source, target, 0.5).item() == pytest.approx(expected)


@pytest.mark.parametrize("reason", ["no map", "one position", "no channels", "frozen map"])
def test_features_are_used_when_map_is_unusable(alignment_name, reason):
    source, target = create_batches({"one position": (8, 1, 1), "no channels": (0, 4, 4)}.get(reason, (3, 4, 4)))
    expected = compute_expected_loss(alignment_name, source.features.numpy(), target.features.numpy(), target.logits)
    if reason == "no map":
        target.map = None
    target.features.requires_grad_(reason == "frozen map")
    assert build("alignment", alignment_name)(source, target, 0.5).item() == pytest.approx(expected)


def test_neck_option_adds_feature_distance(alignment_name):
    source, target = create_batches((3, 4, 4))
    map_loss = compute_expected_loss(
        alignment_name, compute_log_covariances(source.map, 3), compute_log_covariances(target.map, 3), target.logits
    )
    feature_loss = compute_expected_loss(
        alignment_name, source.features.numpy(), target.features.numpy(), target.logits
    )
    assert build("alignment", alignment_name, neck=0.25)(source, target, 0.5).item() == pytest.approx(
        map_loss + feature_loss / 4
    )
    target.map = None
    assert build("alignment", alignment_name, neck=0.25)(source, target, 0.5).item() == pytest.approx(feature_loss / 4)


def test_gradient_is_finite_for_repeated_eigenvalues(alignment_name):
    source, target = create_batches((3, 2, 4))
    uncorrelated = torch.tensor(scipy.linalg.hadamard(8)[1:4]).view(3, 2, 4)
    for batch in source, target:
        batch.map = (batch.map[:, :1, :1, :1] * uncorrelated).requires_grad_()
    build("alignment", alignment_name)(source, target, 0.5).backward()
    assert target.map.grad.isfinite().all() and target.map.grad.any()


def test_feature_variant_matches_equation_on_features_despite_map(alignment_name):
    source, target = create_batches((4, 3, 3))
    expected = compute_expected_loss(alignment_name, source.features.numpy(), target.features.numpy(), target.logits)
    assert build("alignment", f"{alignment_name}-features")(source, target, 1).item() == pytest.approx(expected)
