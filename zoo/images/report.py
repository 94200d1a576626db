"""The report on an image model's target."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from zoo.core.images.predictions import Predictions
from zoo.core.metrics import Metrics
from zoo.core.raster.cube import IntArray
from zoo.images.dataset import ImageDataset
from zoo.images.evaluation import ScoredImages
from zoo.images.groups import LOW_CONFIDENCE
from zoo.images.inference import run_inference
from zoo.images.inputs import ImageInputs
from zoo.images.module import ImageClassifier
from zoo.images.training import FitResult, TrainingData
from zoo.models.run_writer import RunReport
from zoo.report.page import ReportMetadata, render_report

MAX_PLOTTED_IMAGES = 500
THUMBNAIL_COUNT, GROUP_THUMBNAIL_COUNT, THUMBNAIL_SIZE = 24, 8, 128
SOURCE_ONLY, ADAPTED = "Source only", "Adapted"


class FeatureProjection(NamedTuple):
    """Both domains under one classifier."""

    probabilities: Tensor
    """(N, classes), for all target images."""
    points: list[tuple[float, float, int, bool]]
    """A sample on the features' first two principal axes: x and y in [0, 100], class index, and is-source."""


@dataclass(frozen=True, eq=False)
class ImageReport(RunReport):
    images: ImageDataset
    predictions: Predictions
    projections: Mapping[str, FeatureProjection]
    source_only: Metrics | None
    before_refiner: Metrics | None
    groups: Sequence[IntArray]
    """Indices of similar images that have a low confidence."""
    inputs: ImageInputs

    @property
    def extra_metrics(self) -> dict[str, Any]:
        comparisons = {"source_only": self.source_only, "before_refiner": self.before_refiner}
        return {name: metrics.headline() for name, metrics in comparisons.items() if metrics}

    def write_predictions(self, output_directory: Path) -> None:
        self.predictions.save(output_directory / "predictions.csv")
        self.inputs.write(output_directory)

    def render_html(self) -> str:
        predictions = self.predictions
        predicted, confidence = predictions.probabilities.argmax(1), predictions.confidence
        by_model = {name: view.probabilities.argmax(1).numpy() for name, view in self.projections.items()}
        least_confident = np.argsort(confidence, kind="stable")[:THUMBNAIL_COUNT].tolist()
        return render_report(
            "images.html.jinja",
            self.metadata,
            predictions.legend,
            count=len(predictions),
            metrics=self.metrics,
            source_only=self.source_only,
            projections=self.projections,
            counts={
                name: np.bincount(class_indices, minlength=len(predictions.legend)).tolist()
                for name, class_indices in (by_model or {"Predicted": predicted}).items()
            },
            changed=int((by_model[SOURCE_ONLY] != predicted).sum()) if len(by_model) == 2 else None,
            least_confident=self._describe_images(least_confident),
            low_confidence=LOW_CONFIDENCE,
            low_confidence_count=int((confidence < LOW_CONFIDENCE).sum()),
            groups=[
                (len(group), float(confidence[group].mean()), self._describe_images(group[:GROUP_THUMBNAIL_COUNT]))
                for group in self.groups
            ],
        )

    def _describe_images(self, indices: Iterable[int]) -> list[tuple[Image.Image, str, str, float]]:
        """Returns the thumbnail, path, predicted class name and confidence of each image."""
        predictions = self.predictions
        return [
            (
                ImageOps.fit(self.images.load(index).decode(), (THUMBNAIL_SIZE, THUMBNAIL_SIZE)),
                predictions.paths[index],
                predictions.legend.names[predictions.probabilities[index].argmax()],
                predictions.confidence[index],
            )
            for index in map(int, indices)
        ]


def create_report(
    metadata: ReportMetadata,
    images: ImageDataset,
    scores: ScoredImages,
    threshold: float,
    projections: Mapping[str, FeatureProjection],
    unrefined_probabilities: Tensor | None,
    groups: Sequence[IntArray],
    inputs: ImageInputs,
) -> ImageReport:
    predictions = Predictions(
        images.names, scores.legend, scores.probabilities.numpy(), scores.confidence.numpy(), threshold
    )
    source_only = scores.compute_metrics(projections[SOURCE_ONLY].probabilities) if len(projections) == 2 else None
    before_refiner = scores.compute_metrics(unrefined_probabilities)
    return ImageReport(
        metadata, scores.metrics, images, predictions, projections, source_only, before_refiner, groups, inputs
    )


def project_domains(
    data: TrainingData, classifier: ImageClassifier, is_adapted: bool, baseline: FitResult | None
) -> dict[str, FeatureProjection]:
    """Returns the projection under the source-only `baseline`, if there is one, and that under `classifier`."""
    projections = {SOURCE_ONLY: _project_features(baseline.classifier, data)} if baseline else {}
    return projections | {ADAPTED if is_adapted else SOURCE_ONLY: _project_features(classifier, data)}


def _project_features(classifier: ImageClassifier, data: TrainingData) -> FeatureProjection:
    assert data.target is not None
    source_sample, target_sample = (d.argsort_by_digest()[:MAX_PLOTTED_IMAGES] for d in (data.source, data.target))
    target = run_inference(classifier, data.target)
    features = torch.cat(
        [run_inference(classifier, data.source, source_sample).features, target.features[target_sample]]
    )
    left_vectors, singular_values, _ = torch.linalg.svd(features - features.mean(0), full_matrices=False)
    plane = (left_vectors * singular_values)[:, [0, min(1, len(singular_values) - 1)]].numpy()
    plane = 100 * (plane - plane.min(0)) / np.maximum(np.ptp(plane, axis=0), 1e-9)
    classes = torch.cat([data.source_labels[source_sample], target.probabilities[target_sample].argmax(1)]).tolist()
    points = [(x, y, classes[index], index < len(source_sample)) for index, (x, y) in enumerate(plane.tolist())]
    return FeatureProjection(target.probabilities, points)
