"""The model of the images task. It holds the data and the weights, and delegates each workflow."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self, Unpack, overload

from torch import Tensor

from zoo.cards.config import ModelConfig
from zoo.core.errors import ZooError
from zoo.core.images.predictions import TABLE_FORMATS, Predictions
from zoo.core.metrics import Metrics
from zoo.core.nn.network import Batch
from zoo.core.pixels.classmap import ClassMap
from zoo.core.runtime.device import Runtime
from zoo.images.active_learning import suggest_images
from zoo.images.chip_conversion import convert_domain
from zoo.images.data import check_labels_argument, open_domain
from zoo.images.dataset import ImageDomain
from zoo.images.encoder import EncodedImages
from zoo.images.evaluation import ScoredImages, require_ground_truth
from zoo.images.extraction import encode_images
from zoo.images.fitting import ImageRun, ImageTask, fit_images, train_baseline
from zoo.images.groups import group_uncertain_images
from zoo.images.inference import ClassifiedImages, classify_images
from zoo.images.inputs import ImageInputs
from zoo.images.module import REFERENCED_BACKBONE, ImageClassifier
from zoo.images.report import ImageReport, create_report, project_domains
from zoo.models import defaults
from zoo.models.arguments import ClassRenames, check_batch_size, check_threshold
from zoo.models.base import Assessment, Model, RasterOptions, SplitOptions
from zoo.models.image_suggestions import ImageSuggestions
from zoo.models.notes import log_notes
from zoo.models.strategies import build_strategy, check_suggestion_count


class ImageModel(Model):
    classifier: ImageClassifier
    result_formats = TABLE_FORMATS

    def __init__(self, config: ModelConfig, runtime: Runtime, task: ImageTask, classifier: ImageClassifier) -> None:
        super().__init__(config, runtime, task.notes)
        self.encoder, self.classifier = task.initialiser.encoder.to(runtime.device), classifier.to(runtime.device)
        self.fitted = task.initialiser.matches_pretrained
        self._referenced_layers = REFERENCED_BACKBONE if task.initialiser.backbone_revision else ()
        self._task, self._holdout = task, task.pretrained_holdout
        self._run: ImageRun | None = None

    def forward(self, images: Tensor) -> Tensor:
        """(B, channels, size, size) in [0, 1] → logits (B, classes). The channels are RGB, then any other bands."""
        return self.classifier.network.forward(self._create_batch(images)).logits

    def classify_tensor(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The input of `forward` → probabilities (B, classes) and confidence (B,), by tensor operations only."""
        output = self.classifier.classify_batch(self._create_batch(images))
        return output.probabilities, output.confidence

    def fit(self, shots: int | None = None, seed: int = 0, **split: Unpack[SplitOptions]) -> Self:
        for name, value in {"shots": shots, **split}.items():
            if value is not None and value is not False:
                raise ZooError(
                    f"{name} splits the labels of a scene, and is not supported for task='images'. Remove it."
                )
        self._run = run = fit_images(self._task, seed, self.runtime, self._run)
        self.classifier, self._holdout = run.result.classifier, run.holdout
        return self._finish_fit(run.config, run.result.history, run.notes)

    @overload
    def predict(self, data: Any = None, *, threshold: float = 0, batch_size: int | None = None) -> Predictions: ...

    @overload
    def predict(
        self, data: Any, *, threshold: float = 0, batch_size: int | None = None, **options: Unpack[RasterOptions]
    ) -> ClassMap: ...

    def predict(
        self, data: Any = None, *, threshold: float = 0, batch_size: int | None = None, **options: Any
    ) -> Predictions | ClassMap:
        threshold, batch_size = check_threshold(threshold), check_batch_size(batch_size)
        if any(value is not None and value is not False for value in options.values()):
            from zoo.images.orthophoto import map_raster  # It imports GDAL, which is slow.

            self._check_fitted()
            classify = partial(
                classify_images, self.encoder, self.classifier, runtime=self.runtime, batch_size=batch_size
            )
            return map_raster(data, self.config, classify, threshold, **options)
        domain = self._open_domain(data, read_labels=False)
        probabilities, confidence, _ = self._classify_domain(domain, batch_size)
        return Predictions(
            domain.images.names, self.config.legend, probabilities.numpy(), confidence.numpy(), threshold
        )

    def evaluate(self, target: Any = None, labels: Any = None, *, class_map: ClassRenames | None = None) -> Metrics:
        check_labels_argument(target, labels)
        domain = self._open_domain(target, labels)
        truth = require_ground_truth(domain, self.config.legend, self._task.renames, class_map or {})
        log_notes(() if target is None else truth.notes)
        return self._score_domain(domain, truth.class_indices).require_metrics()

    def assess(self) -> Assessment:
        scores = self._score_target()
        unrefined = self._run.result.unrefined_probabilities if self._run else None
        return Assessment(scores.require_metrics(), scores.compute_metrics(unrefined))

    def criteria(self) -> dict[str, float]:
        return self._score_target().compute_criteria()

    def suggest(
        self,
        count: int = defaults.SUGGESTION_COUNT,
        *,
        within: Any = None,
        strategy: str | Mapping[str, Any] = defaults.SUGGESTION_STRATEGY,
        target: Any = None,
    ) -> ImageSuggestions:
        count, built_strategy = check_suggestion_count(count), build_strategy(strategy)
        if within is not None:
            raise ZooError("--within (within=...) masks a scene, and this model labels images. Remove it.")
        if target is None and self._task.target is None and (checkpoint := self._task.initialiser.plan.pretrained):
            target = ImageInputs.read(checkpoint.directory).locate_target()
        encoded = self._encode_domain(self._open_domain(target, read_labels=False))
        return suggest_images(self.classifier, encoded, self.config.legend, self._holdout, count, built_strategy)

    def _compute_report(self, threshold: float) -> ImageReport:
        task, run, threshold = self._task, self._run, check_threshold(threshold)
        target, scores = self._open_domain(), self._score_target()
        groups = group_uncertain_images(self.classifier, self._encode_domain(target), scores.confidence)
        self._data_notes += log_notes([note for note in scores.truth.notes if note not in self.notes])
        projections, unrefined = {}, None
        if run:
            baseline = train_baseline(task, run, self.runtime)
            projections = project_domains(run.data, self.classifier, task.adapts, baseline)
            unrefined = run.result.unrefined_probabilities
        metadata = self._create_report_metadata(target.name, [source.name for source in task.sources])
        return create_report(metadata, target.images, scores, threshold, projections, unrefined, groups, task.inputs)

    def _score_held_out(self) -> Metrics | None:
        return None if self._task.target_truth.class_indices is None else self._score_target().metrics

    def _get_local_files(self) -> dict[str, bytes]:
        return self._holdout.split_file.serialise() if self._holdout.split_file.images else {}

    def _create_batch(self, images: Tensor) -> Batch:
        vectors, grids = (output.half() for output in self.encoder(images))  # Rounded as in training.
        return self.classifier.create_batch(images, vectors, grids)

    def _open_domain(self, data: Any = None, labels: Any = None, read_labels: bool = True) -> ImageDomain:
        """Opens `data`, or by default returns the target."""
        self._check_fitted()
        if data is not None:
            domain = convert_domain(open_domain(data, labels, read_labels), self.config.chips)
            log_notes(domain.notes)
            return domain
        if self._task.target is None:
            raise ZooError(
                "A loaded model holds no data, nor does one made without a target. Give it images, as in "
                "predict('images/') or evaluate('images/')."
            )
        return self._task.target

    def _encode_domain(self, domain: ImageDomain) -> EncodedImages:
        encoded = self._run.data.target if self._run and domain is self._task.target else None
        return encoded or encode_images(self.encoder, domain.images, self.runtime, "Reading images")

    def _classify_domain(self, domain: ImageDomain, batch_size: int | None = None) -> ClassifiedImages:
        encoded = self._run.data.target if self._run and domain is self._task.target else None
        return classify_images(self.encoder, self.classifier, encoded or domain.images, self.runtime, batch_size)

    def _score_domain(self, domain: ImageDomain, class_indices: Any) -> ScoredImages:
        probabilities, confidence, digests = self._classify_domain(domain)
        truth = self._holdout.exclude_trained(domain.name, class_indices, digests)
        return ScoredImages(probabilities, confidence, truth, self.config.legend)

    def _score_target(self) -> ScoredImages:
        return self._score_domain(self._open_domain(), self._task.target_truth.class_indices)
