import numpy as np
import pytest
import torch
from scipy.special import softmax

import zoo
from zoo.plugins.propagation import graph as graph_module
from zoo.plugins.propagation import refiner, ridge
from zoo.plugins.propagation.graph import NeighbourGraph


def create_clusters(class_sizes, seed, noise=0.5):
    labels = np.repeat(np.arange(len(class_sizes)), class_sizes)
    return 2 * np.eye(8)[labels] + np.random.default_rng(seed).normal(0, noise, (len(labels), 8)), labels


def create_inputs(class_sizes=(20, 20, 20)):
    """Returns scores (wrong in every fifth row), target features, source features, source labels and target labels."""
    (source, source_labels), (target, true_labels) = create_clusters((10, 15, 20), 0), create_clusters(class_sizes, 1)
    pseudo_labels = (true_labels + (np.arange(len(true_labels)) % 5 == 0)) % 3
    return softmax(2 * np.eye(3)[pseudo_labels], 1), target, source, source_labels, true_labels


def run_refiner(*arrays, uniform=False, **options):
    tensors = [
        torch.from_numpy(array).float() if array.dtype.kind == "f" else torch.from_numpy(array) for array in arrays
    ]
    return zoo.build("refiner", "label-propagation", **options)(*tensors, uniform).numpy()


def normalise_rows(x):
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def build_dense_graph(x, neighbours):
    cosines, adjacency = normalise_rows(x) @ normalise_rows(x).T, np.zeros((len(x), len(x)))
    for row in range(len(x)):
        nearest = [column for column in np.argsort(-cosines[row]) if column != row][:neighbours]
        adjacency[row, nearest] = np.maximum(cosines[row, nearest], 0) ** 3
    adjacency *= np.where(adjacency.T > 0, 1, graph_module.NON_MUTUAL_EDGE_WEIGHT)
    adjacency += adjacency.T
    return adjacency / np.sqrt(np.outer(adjacency.sum(1), adjacency.sum(1)))


def build_whitened_graph(target, neighbours):
    left_vectors, singular_values, _ = np.linalg.svd(target - target.mean(0), full_matrices=False)
    return build_dense_graph(left_vectors * singular_values ** (1 - 2 * graph_module.WHITENING_EXPONENT), neighbours)


def predict_ridge(target, source, source_labels, penalty, pseudo_labels, target_weights):
    """Fits weighted least squares to the source and target, and returns the target's class probabilities."""
    source_weights = 1 / np.bincount(source_labels)[source_labels]
    sqrt_weights = np.sqrt(
        np.r_[refiner.UNKNOWN_PRIOR_WEIGHTS.source_weight * source_weights / source_weights.sum(), target_weights]
    )[:, None]
    x = np.c_[normalise_rows(np.r_[source, target]), np.ones(len(sqrt_weights))]
    y = np.eye(3)[np.r_[source_labels, pseudo_labels]]
    coefficients = np.linalg.lstsq(
        np.r_[sqrt_weights * x, np.sqrt(penalty) * np.eye(9)], np.r_[sqrt_weights * y, np.zeros((9, 3))]
    )[0]
    return softmax(ridge.LOGIT_SCALE * x[len(source) :] @ coefficients, 1)


def compute_initial_scores(scores, *domain_arrays):
    zeros = np.zeros(len(scores), int)
    return (scores + predict_ridge(*domain_arrays, refiner.INITIAL_RIDGE_PENALTY, zeros, zeros)) / 2


def solve_propagation(graph, scores, spread):
    propagated = np.linalg.solve(np.eye(len(graph)) - spread * graph, scores)
    return propagated / propagated.sum(1, keepdims=True)


def test_sparse_graph_matches_dense_graph(monkeypatch):
    monkeypatch.setattr(graph_module, "CHUNK_SIZE", 7)
    x = create_clusters((10, 10, 10), 2)[0]
    np.testing.assert_allclose(
        NeighbourGraph(torch.from_numpy(x), 4).multiply_matrix(torch.eye(30).double()), build_dense_graph(x, 4)
    )


@pytest.mark.parametrize(("spread", "tolerance"), [(0, 1e-5), (0.5, 1e-5), (0.85, 5e-3)])
def test_propagation_converges_to_closed_form(spread, tolerance):
    *inputs, _ = create_inputs()
    expected = solve_propagation(build_whitened_graph(inputs[1], 4), compute_initial_scores(*inputs), spread)
    np.testing.assert_allclose(run_refiner(*inputs, neighbours=4, spread=spread, rounds=0), expected, atol=tolerance)


def test_self_training_round_matches_weighted_least_squares():
    scores, target, source, source_labels, _ = create_inputs()
    graph = build_whitened_graph(target, 4)
    initial_scores = solve_propagation(graph, compute_initial_scores(scores, target, source, source_labels), 0.5)
    pseudo_labels = initial_scores.argmax(1)
    weights = initial_scores.max(1) ** refiner.UNKNOWN_PRIOR_WEIGHTS.confidence_exponent / (
        np.bincount(pseudo_labels)[pseudo_labels] + refiner.CLASS_COUNT_SMOOTHING
    )
    ridge_scores = predict_ridge(
        target,
        source,
        source_labels,
        refiner.SELF_TRAINING_RIDGE_PENALTY,
        pseudo_labels,
        len(target) * weights / weights.sum(),
    )
    expected = solve_propagation(graph, ridge_scores, 0.5)
    actual = run_refiner(scores, target, source, source_labels, neighbours=4, spread=0.5, rounds=1)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize(
    "class_sizes", [(20, 20, 20), (90, 20, 6), (30, 30, 0)], ids=["balanced", "long tail", "class absent"]
)
def test_refiner_corrects_isolated_errors(class_sizes):
    *inputs, true_labels = create_inputs(class_sizes)
    assert (run_refiner(*inputs).argmax(1) == true_labels).mean() >= 0.95


def test_uniform_prior_recovers_underpredicted_classes():
    _, target, source, source_labels, true_labels = create_inputs()
    scores = softmax(np.eye(3)[true_labels] + [9, 0, 0], 1)
    assert not run_refiner(scores, target, source, source_labels, rounds=0).argmax(1).any()
    refined = run_refiner(scores, target, source, source_labels, rounds=0, uniform=True)
    assert (refined.argmax(1) == true_labels).mean() > 0.9


@pytest.mark.parametrize("image_count", [1, 2, 40])
def test_probabilities_sum_to_one_for_few_or_identical_images(image_count):
    scores, target, source, source_labels, _ = create_inputs()
    actual = run_refiner(scores[:image_count], target[:1].repeat(image_count, 0), source, source_labels)
    np.testing.assert_allclose(actual.sum(1), np.ones(image_count), rtol=1e-5)
