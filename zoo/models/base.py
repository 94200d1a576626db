"""The public interface of a model, and the saving and publishing that both tasks share."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Required, Self, TypedDict, Unpack

import torch
from PIL.Image import Image
from torch import Tensor, nn

from zoo.cards.checkpoint import Checkpoint
from zoo.cards.config import ModelConfig, ResultRecord
from zoo.core import distributed
from zoo.core.errors import ZooError
from zoo.core.io.colour_table import ColourSource, read_colour_table
from zoo.core.metrics import Metrics
from zoo.core.pixels.suggestions import Suggestions
from zoo.core.runtime.device import Runtime
from zoo.core.training.state import LossHistory
from zoo.models import defaults
from zoo.models.arguments import ClassRenames
from zoo.models.image_suggestions import ImageSuggestions
from zoo.models.inputs import list_input_files
from zoo.models.notes import log_notes
from zoo.models.run_writer import RunReport, check_output_directory, write_run
from zoo.report.page import ReportMetadata


class SplitOptions(TypedDict, total=False):
    """The options that split a scene's labels into training and test pixels, besides `shots`."""

    percent: float | None
    """The percentage of each class that trains."""
    folds: int | None
    """The number of stratified folds, of which one trains. Seeds 0 to `folds` − 1 select each fold in turn."""
    disjoint: bool
    """Whether training and test pixels lie in different blocks, with a gap between them."""
    train_mask: Any
    """A mask, in any form that labels take. Only labels under it train."""
    test_mask: Any
    """A mask, in any form that labels take. Only labels under it are scored."""


class RasterOptions(TypedDict, total=False):
    """The options with which an image model maps a large raster."""

    chip_size: Required[int]
    """The side of the squares that are classified, in the raster's pixels."""
    chip_stride: int | None
    """The distance between squares, which is the side of the map's cells. It defaults to `chip_size`."""
    probabilities: bool
    """Whether the map also holds the probability of every class."""


@dataclass(frozen=True)
class Assessment:
    """The scores from one inference pass over the target."""

    metrics: Metrics
    before_refiner: Metrics | None
    """None if the recipe has no refiner."""
    in_training_window: float | None = None
    """The percentage of test pixels that a training window can cover."""
    pictures: Mapping[str, Image] = field(default_factory=dict)
    """For a scene, renderings of its "map" and of the "labels" that scored it."""


class Model(nn.Module, ABC):
    """A model with its data, as `zoo.create` and `zoo.load` return it. `model.to(device)` moves all later work."""

    config: ModelConfig
    """The content of `config.json`: the recipe, the classes and the record of the run."""
    classifier: nn.Module
    """The trainable weights."""
    result_formats: tuple[str, ...]
    """The file extensions that a prediction can be saved with."""

    _device_marker: Tensor

    def __init__(self, config: ModelConfig, runtime: Runtime, data_notes: Iterable[str]) -> None:
        super().__init__()
        self.config, self.fitted = config, False
        self.history: LossHistory = {}
        """The value of each objective term at each step of the last `fit`."""
        self.inputs: list[Path] = []
        """The model's input files, which `save` never replaces."""
        self.checkpoint_directory: Path | None = None
        """The directory that `zoo.load` read the model from."""
        self._runtime = runtime
        self.register_buffer("_device_marker", torch.empty(0, device=runtime.device), persistent=False)
        self._data_notes = log_notes(data_notes)
        self._fit_notes: list[str] = []
        self._is_fitted_in_process = self._needs_scoring = False
        self._referenced_layers: tuple[str, ...] = ()
        """Prefixes of the layers that a checkpoint references by published revision instead of storing."""

    @property
    def runtime(self) -> Runtime:
        """The device and precision of `fit`, `predict` and `evaluate`. Assigning one moves the model."""
        return replace(self._runtime, device=self._device_marker.device)

    @runtime.setter
    def runtime(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.to(runtime.device)

    @property
    def notes(self) -> list[str]:
        """What was skipped or assumed, in sentences. They are also logged, and shown in the report."""
        return self._data_notes + self._fit_notes

    @abstractmethod
    def fit(self, shots: int | None = None, seed: int = 0, **split: Unpack[SplitOptions]) -> Self:
        """Trains from new initial weights or from the pretrained checkpoint, and returns the model.

        In a scene, up to `shots` pixels of each class train and the rest are held out. Without a split all labels
        train, except that a benchmark scene defaults to 15 shots. `seed` determines the split, the initial weights
        and the batches. Images take no split.
        """

    @abstractmethod
    def predict(self, data: Any = None, *, threshold: float = 0, batch_size: int | None = None) -> Any:
        """Classifies `data`, or by default the target. A confidence below `threshold` gives no class.

        A pixel model takes a cube's path, an array, a `Scene` or a dataset's name, and returns a `ClassMap`.
        With the further argument `probabilities=True`, that map also holds the probability of every class.
        An image model takes a path, a `Folder`, a Dataset or a dataset's name, and returns `Predictions`.
        With `chip_size` and optionally `chip_stride`, it takes a raster as a pixel model does, and returns a map.
        """

    @abstractmethod
    def evaluate(self, target: Any = None, labels: Any = None, *, class_map: ClassRenames | None = None) -> Metrics:
        """Scores the model on labels that it was not trained on.

        `target` is in any form that `predict` takes, and `labels` is its ground truth. By default, the held-out
        labels of the model's own target are scored. If all of a scene's labels trained, the result is a
        cross-validated estimate. `class_map` renames the class directories of images.
        """

    @abstractmethod
    def assess(self) -> Assessment:
        """Classifies the target once, and scores its held-out labels with and without the refiner."""

    @abstractmethod
    def criteria(self) -> dict[str, float]:
        """Returns the model selection criteria named in `zoo.core.selection`. They use no held-out label."""

    @abstractmethod
    def suggest(
        self,
        count: int = defaults.SUGGESTION_COUNT,
        *,
        within: Any = None,
        strategy: str | Mapping[str, Any] = defaults.SUGGESTION_STRATEGY,
        target: Any = None,
    ) -> Suggestions | ImageSuggestions:
        """Returns the `count` target pixels or images whose labels would help most. It uses no held-out label.

        `within` is a mask in any form that labels take. It applies only to a scene.
        `target` locates the scene or the images of a loaded model, if they have moved.
        """

    def recolour(self, colours: ColourSource) -> Self:
        """Sets the class colours of later maps, reports and checkpoints, and returns the model. Call it after `fit`.

        `colours` is as in `ClassMap.recolour`.
        """
        self._check_fitted()
        self.config = self.config.model_copy(update={"legend": self.config.legend.recolour(read_colour_table(colours))})
        return self

    def save(
        self,
        folder: str | PathLike[str],
        *,
        overwrite: bool = False,
        report: bool = False,
        threshold: float = 0,
    ) -> Path:
        """Writes the checkpoint and its card for `zoo.load`, and returns the directory.

        With `report`, it first computes all the results of `zoo fit`, which can include cross-validation or a
        source-only baseline, and writes them too. `threshold` applies to those predictions. An earlier run is
        replaced only with `overwrite`.
        """
        self._check_fitted()
        output_directory = Path(folder).expanduser()
        distributed.run_on_rank_zero(lambda: check_output_directory(output_directory, report, overwrite))
        if run_report := self._compute_report(threshold) if report else None:
            self._record_result(run_report.metrics)
        checkpoint = self._create_checkpoint()
        distributed.run_on_rank_zero(
            lambda: write_run(output_directory, checkpoint, self._get_local_files(), run_report, self.inputs, overwrite)
        )
        return output_directory

    def push_to_hub(
        self,
        repo: str,
        *,
        private: bool = True,
        token: str | None = None,
        license: str | None = None,
        with_samples: bool = False,
    ) -> str:
        """Uploads only the weights, config and card to `repo`, and returns a location for `zoo.load`.

        Weights that contain training samples are rejected, unless `with_samples` is set.
        """
        from zoo.cards.hub import publish_checkpoint

        self._check_fitted()
        checkpoint = self._create_checkpoint()
        return distributed.run_on_rank_zero(
            lambda: publish_checkpoint(checkpoint, repo, private, token, license, with_samples)
        )

    def protect_inputs(self, *arguments: Any) -> None:
        """Adds the files among `arguments` (paths, scenes or lists of them) to `inputs`."""
        self.inputs += list_input_files(*arguments)

    @abstractmethod
    def _compute_report(self, threshold: float) -> RunReport: ...

    @abstractmethod
    def _score_held_out(self) -> Metrics | None:
        """Returns the metrics on the target's held-out labels, or None if it has none."""

    @abstractmethod
    def _get_local_files(self) -> dict[str, bytes]:
        """Returns the checkpoint's files that are never published, by name."""

    def _create_checkpoint(self) -> Checkpoint:
        if self._needs_scoring:
            self._record_result(self._score_held_out())
        state = {key: value for key, value in self.state_dict().items() if not key.startswith(self._referenced_layers)}
        return Checkpoint.from_state(self.config, state)

    def _record_result(self, metrics: Metrics | None) -> None:
        """A checkpoint that was not trained here keeps its stored result, which belongs to the data on its card."""
        self._needs_scoring = False
        if metrics and self.config.run and self._is_fitted_in_process:
            result = ResultRecord(
                **metrics.headline(),
                samples=metrics.samples,
                cross_validated=metrics.cross_validated,
                area_weighted_oa=metrics.area_weighted_oa,
            )
            self.config = self.config.model_copy(update={"run": self.config.run.model_copy(update={"result": result})})

    def _finish_fit(self, config: ModelConfig, history: LossHistory, notes: Iterable[str]) -> Self:
        self.config, self.history, self._fit_notes = config, history, log_notes(notes, logging.INFO)
        self.fitted = self._needs_scoring = self._is_fitted_in_process = True
        return self.eval()

    def _create_report_metadata(self, target_name: str, source_names: Sequence[str]) -> ReportMetadata:
        config, run = self.config, self.config.run
        return ReportMetadata(
            method=config.method,
            recipe_name=config.recipe_name,
            recipe=config.recipe,
            target=target_name,
            sources=source_names,
            protocol=run.protocol if run else "",
            credits=[data.credit for data in run.data if data.credit] if run else [],
            notes=self.notes,
            history=self.history,
        )

    def _check_fitted(self) -> None:
        if not self.fitted:
            raise ZooError("This model has not been trained for its data. Call fit() first.")
