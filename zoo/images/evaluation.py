"""Comparing the predictions for images with their held-out labels."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from zoo.core.errors import ZooError
from zoo.core.legend import Legend
from zoo.core.metrics import Metrics
from zoo.core.selection import PREDICTION_CRITERIA
from zoo.images.class_names import check_renames
from zoo.images.dataset import ImageDomain
from zoo.images.holdout import UNSCORED, GroundTruth, read_ground_truth
from zoo.models.arguments import ClassRenames
from zoo.models.notes import log_notes


@dataclass(frozen=True, eq=False)
class ScoredImages:
    probabilities: Tensor
    """(N, classes)."""
    confidence: Tensor
    """(N,)."""
    truth: GroundTruth
    legend: Legend

    @property
    def metrics(self) -> Metrics | None:
        return self.compute_metrics(self.probabilities, self.confidence)

    def require_metrics(self) -> Metrics:
        """Returns `metrics`, and logs which images were excluded. Raises if none could be scored."""
        if (metrics := self.metrics) is None:
            raise ZooError(" ".join(self.truth.notes) or "Scoring needs a directory for each class in the target.")
        log_notes(self.truth.notes)
        return metrics

    def compute_metrics(self, probabilities: Tensor | None, confidence: Tensor | None = None) -> Metrics | None:
        """Scores `probabilities` (N, classes) for the same images. Returns None without them or without labels."""
        if probabilities is None or (class_indices := self.truth.class_indices) is None:
            return None
        is_scored = class_indices != UNSCORED
        scored = probabilities.numpy()[is_scored]
        scored_confidence = scored.max(1) if confidence is None else confidence.numpy()[is_scored]
        return Metrics.of(class_indices[is_scored], scored.argmax(1), self.legend.names, scored_confidence)

    def compute_criteria(self) -> dict[str, float]:
        """Returns the model selection criteria, which read only the probabilities."""
        probabilities = self.probabilities.numpy().astype(np.float64)
        return {name: criterion(probabilities) for name, criterion in PREDICTION_CRITERIA.items()}


def require_ground_truth(
    domain: ImageDomain, legend: Legend, model_renames: ClassRenames, extra_renames: ClassRenames
) -> GroundTruth:
    """Returns the labels of `domain` under both sets of renames. Raises if it has none of the model's classes."""
    check_renames(extra_renames, domain.class_names or ())
    truth = read_ground_truth(domain, legend, {**model_renames, **extra_renames})
    if truth.class_indices is None:
        unlabelled = [f"Scoring needs a directory for each class in {domain.name}.", *domain.notes]
        raise ZooError(" ".join(truth.notes or unlabelled))
    return truth
