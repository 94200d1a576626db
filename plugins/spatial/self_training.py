"""Self-training of a kernel ridge regression on a scene without labels."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from zoo.core.raster.cube import FloatArray
from zoo.plugins.spatial.ridge import SAMPLES_PER_CLASS, KernelRidge

MAX_PSEUDO_LABELS_PER_CLASS = 60
CONFIDENT_SHARE = 0.7
RETRAINED_SHARE = 0.5


def self_train(
    model: KernelRidge, candidates: FloatArray, bias: NDArray[np.float64], capacity: int
) -> tuple[FloatArray, NDArray[np.float64]]:
    """Returns the centres (at most `capacity`) and coefficients of the mean of `model` and of a refit.

    The refit adds the confident `candidates` (M, d) of each predicted class, so a class that the scene lacks gets few
    or none. Pseudo-labels are not evidence, so the mean margin between the two best classes is kept at that of `model`.
    """
    scores = model.predict(candidates)
    predicted, margins = (scores + bias).argmax(1), _compute_margins(scores + bias)
    class_size = min(MAX_PSEUDO_LABELS_PER_CLASS, (capacity - len(model.centres)) // model.class_count)
    rng, selections = np.random.default_rng(0), []
    for class_index in range(model.class_count):
        members = np.flatnonzero(predicted == class_index)
        confident = members[np.argsort(-margins[members])][: int(CONFIDENT_SHARE * len(members))]
        selections.append(rng.permutation(confident)[:class_size])
    selected = np.concatenate(selections)
    refit = replace(
        model,
        centres=np.concatenate([model.centres, candidates[selected]]),
        classes=np.concatenate([model.classes, predicted[selected]]),
        weights=np.append(model.weights, np.full(len(selected), SAMPLES_PER_CLASS / MAX_PSEUDO_LABELS_PER_CLASS)),
        groups=np.arange(len(model.centres) + len(selected)),
    )
    coefficients = RETRAINED_SHARE * refit.coefficients
    coefficients[: len(model.centres)] += (1 - RETRAINED_SHARE) * model.coefficients
    mean_scores = RETRAINED_SHARE * refit.predict(candidates) + (1 - RETRAINED_SHARE) * scores
    scale = (_compute_margins(scores).mean() + 1e-9) / (_compute_margins(mean_scores).mean() + 1e-9)
    return refit.centres, scale * coefficients


def _compute_margins(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """(M, classes) → (M,): the highest score minus the second highest."""
    return np.asarray(np.ptp(np.sort(scores, axis=1)[:, -2:], axis=1))
