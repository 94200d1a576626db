"""The report on a class map."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from zoo.core.errors import ZooError
from zoo.core.pixels.classmap import ClassMap, format_hectares
from zoo.core.pixels.predictions import CHANNEL_COUNT, PixelPredictions
from zoo.core.raster.bands import Spectra
from zoo.core.raster.labels import Labels
from zoo.core.raster.tiling import read_overview
from zoo.models.base import Assessment
from zoo.models.run_writer import RunReport
from zoo.pixels.evaluation import ScoredPixels
from zoo.pixels.prediction import ScenePrediction
from zoo.pixels.report_images import (
    MAX_IMAGE_SIZE,
    MAX_VIEWER_SIZE,
    render_confidence,
    render_errors,
    render_false_colour,
    render_map_and_labels,
    select_display_bands,
)
from zoo.report.page import ReportMetadata, load_script, render_report


@dataclass(frozen=True, eq=False)
class PixelReport(RunReport):
    spectra: Spectra
    class_map: ClassMap
    training_labels: Labels | None
    scores: ScoredPixels | None
    in_training_window: float | None
    shift: dict[str, Any] | None
    """The variables of shift.html.jinja, if a source shares the head."""

    @property
    def extra_metrics(self) -> dict[str, Any]:
        extra: dict[str, Any] = {}
        if self.in_training_window is not None:
            extra["in_training_window"] = self.in_training_window
        if self.scores and self.metadata.recipe.refiner and not self.scores.cross_validated:
            extra["before_refiner"] = self.scores.unrefined_metrics.headline()
        return extra

    def write_predictions(self, output_directory: Path) -> None:
        self.class_map.save(output_directory / "map.tif")
        self.class_map.save(output_directory / "map.png")
        self.class_map.save_confidence(output_directory / "confidence.tif")

    def render_html(self) -> str:
        spectra, class_map, scores, train = self.spectra, self.class_map, self.scores, self.training_labels
        display_bands = select_display_bands(spectra)
        channels, step = read_overview(class_map.verdicts, MAX_IMAGE_SIZE, range(CHANNEL_COUNT))
        scene, viewer_step = read_overview(spectra, MAX_VIEWER_SIZE, display_bands)
        hectares = class_map.compute_hectares()
        training_ids = np.empty(0) if train is None else train.ids
        overview = PixelPredictions.from_channels(channels)
        valid_pixel_count = int(np.isfinite(overview.familiarity).sum())
        return render_report(
            "pixels.html.jinja",
            self.metadata,
            class_map.legend,
            shape=spectra.cube.shape,
            script=load_script("viewer.js"),
            step=step,
            viewer_step=viewer_step,
            scene=render_false_colour(scene),
            display_bands=[spectra.bands.kept_indices[band] + 1 for band in display_bands],
            classes=class_map.picture(MAX_VIEWER_SIZE),
            confidence=render_confidence(overview.confidence),
            familiarity=render_confidence(overview.familiarity) if self.metadata.recipe.feature_classifier else None,
            unfamiliar_percent=100 * int(np.sum(overview.familiarity < 0.5)) / max(valid_pixel_count, 1),
            errors=render_errors(channels.shape[:2], step, train, scores) if scores else None,
            threshold=class_map.threshold,
            counts=class_map.counts().tolist(),
            hectares=None if hectares is None else list(map(format_hectares, hectares)),
            training_counts=[np.count_nonzero(training_ids == class_id) for class_id in class_map.legend.ids],
            metrics=self.metrics,
            unrefined=scores.unrefined_metrics if scores and self.metadata.recipe.refiner else None,
            in_training_window=self.in_training_window,
            shift=self.shift,
        )


def create_report(
    metadata: ReportMetadata,
    prediction: ScenePrediction,
    class_map: ClassMap,
    scores: ScoredPixels | None,
    shift: dict[str, Any] | None,
) -> PixelReport:
    train = prediction.training_labels
    overlap = scores.compute_window_overlap(train, prediction.classifier.recipe) if scores else None
    metrics = scores.metrics if scores else None
    if metrics and metrics.cross_validated:
        metrics = replace(metrics, mapped_areas=tuple(class_map.counts()[1:].tolist()))
    return PixelReport(metadata, metrics, prediction.input.spectra, class_map, train, scores, overlap, shift)


def create_assessment(prediction: ScenePrediction) -> Assessment:
    if not (scores := prediction.score_held_out()):
        raise ZooError("No label was held out. Fit with shots, a percent, folds or masks.")
    recipe = prediction.classifier.recipe
    return Assessment(
        scores.metrics,
        scores.unrefined_metrics if recipe.refiner else None,
        scores.compute_window_overlap(prediction.training_labels, recipe),
        render_map_and_labels(prediction.compute_map(), scores),
    )
