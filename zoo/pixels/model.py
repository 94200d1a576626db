"""The model of the pixels task. It holds the data and the weights, and delegates each workflow."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self, Unpack

from torch import Tensor

from zoo.cards.config import ModelConfig
from zoo.core.errors import ZooError
from zoo.core.metrics import Metrics
from zoo.core.pixels.classmap import MAP_FORMATS, ClassMap
from zoo.core.pixels.suggestions import Suggestions
from zoo.core.runtime.device import Runtime
from zoo.models import defaults
from zoo.models.arguments import ClassRenames, check_batch_size, check_threshold
from zoo.models.base import Assessment, Model, SplitOptions
from zoo.models.strategies import build_strategy, check_suggestion_count
from zoo.pixels.active_learning import suggest_pixels
from zoo.pixels.fitting import fit_scene
from zoo.pixels.inference_scene import add_class_map, open_inference_scene
from zoo.pixels.module import PixelClassifier
from zoo.pixels.prediction import ScenePrediction
from zoo.pixels.report import PixelReport, create_assessment, create_report
from zoo.pixels.run import PixelRun, PixelTask


class PixelModel(Model):
    classifier: PixelClassifier
    result_formats = MAP_FORMATS

    def __init__(self, config: ModelConfig, runtime: Runtime, task: PixelTask, classifier: PixelClassifier) -> None:
        super().__init__(config, runtime, task.notes)
        self.classifier = classifier.to(runtime.device)
        self._task, self._holdout = task, task.pretrained_holdout
        self._run: PixelRun | None = None

    def forward(self, windows: Tensor) -> Tensor:
        """Windows of features (B, channels, window, window) → logits (B, classes) of their centre pixels."""
        return self.classifier.forward(windows)

    def fit(self, shots: int | None = None, seed: int = 0, **split: Unpack[SplitOptions]) -> Self:
        self._run = run = fit_scene(self._task, {"shots": shots, **split}, seed, self.runtime)
        self.classifier, self._holdout = run.result.classifier, run.holdout
        self.protect_inputs(*split.values())
        return self._finish_fit(run.config, run.result.history, run.notes)

    def predict(
        self, data: Any = None, *, threshold: float = 0, batch_size: int | None = None, probabilities: bool = False
    ) -> ClassMap:
        prediction = self._predict_lazily(data, None, check_batch_size(batch_size), probabilities)
        return prediction.compute_map(check_threshold(threshold))

    def evaluate(self, target: Any = None, labels: Any = None, *, class_map: ClassRenames | None = None) -> Metrics:
        if target is None and (labels is not None or class_map) and self._task.target:
            target = self._task.target.scene
            if labels is not None:
                target = replace(target, class_names=None, class_map=None, labels_nodata=None)
        prediction = self._predict_lazily(add_class_map(target, class_map), labels)
        prediction.check_labels(log_label_notes=target is not None)
        run = self._run if target is None else None
        if not (scores := run.score_target(prediction, self.runtime) if run else prediction.score_held_out()):
            name = prediction.input.spectra.cube.name
            raise ZooError(f"No label of {name} is left to score once the training pixels are excluded. Give others.")
        return scores.metrics

    def suggest(
        self,
        count: int = defaults.SUGGESTION_COUNT,
        *,
        within: Any = None,
        strategy: str | Mapping[str, Any] = defaults.SUGGESTION_STRATEGY,
        target: Any = None,
    ) -> Suggestions:
        count, built_strategy = check_suggestion_count(count), build_strategy(strategy)
        self._check_fitted()
        scene = self._task.locate_target() if target is None else target
        return suggest_pixels(self._predict_lazily(scene), count, within, built_strategy)

    def assess(self) -> Assessment:
        return create_assessment(self._predict_lazily())

    def criteria(self) -> dict[str, float]:
        if not (self._run and (criteria := self._run.cross_validation.compute_criteria(self.runtime))):
            raise ZooError("Leave-out needs a fit to two or more separate polygons or patches of some class.")
        return criteria

    def _compute_report(self, threshold: float) -> PixelReport:
        prediction = self._predict_lazily()
        class_map = prediction.compute_map(check_threshold(threshold))
        scores = self._run.score_target(prediction, self.runtime) if self._run else prediction.score_held_out()
        metadata = self._create_report_metadata(class_map.cube.name, [s.cube.name for s in self._task.sources])
        shift = self._run.shift.compute_context(prediction, self.runtime) if self._run and self._run.shift else None
        return create_report(metadata, prediction, class_map, scores, shift)

    def _score_held_out(self) -> Metrics | None:
        scores = self._predict_lazily().score_held_out()
        return scores.metrics if scores else None

    def _get_local_files(self) -> dict[str, bytes]:
        split_file = self._holdout.create_split_file()
        return split_file.serialise() if split_file else {}

    def _predict_lazily(
        self, data: Any = None, labels: Any = None, batch_size: int | None = None, keep_probabilities: bool = False
    ) -> ScenePrediction:
        """Opens `data`, or by default the target, whose features from training are reused."""
        self._check_fitted()
        assert self.config.bands is not None
        if data is not None:
            scene, features = open_inference_scene(data, labels, self.config.bands, self._holdout), None
        elif self._task.target:
            scene = self._task.target.prepare_inference(self.config.bands, self._holdout)
            features = self._run.features if self._run else None
        else:
            raise ZooError("A loaded model holds no data. Give it a scene, as in predict('flight.hdr').")
        legend = self.config.legend
        return ScenePrediction(
            scene, self.classifier, legend, self._holdout, self.runtime, features, batch_size, keep_probabilities
        )
